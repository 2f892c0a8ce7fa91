"""Gives a project an inbox, without a visit to the admin."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Account, Project
from apps.dashboard.rendering import project_page
from apps.schedules import places
from apps.schedules.models import Inbox


class InboxForm(forms.ModelForm):
    use_required_attribute = False  # the editor shows it inside its own form

    class Meta:
        model = Inbox
        fields = ["name", "location"]
        labels = {"name": "Inbox name", "location": "Folder"}

    def __init__(self, project: Project, data: Any = None) -> None:
        offered = {"name": "Deliveries", "location": places.own_inbox(project.pk)}
        initial = {} if project.inboxes.exists() else offered
        super().__init__(data, instance=Inbox(project=project), initial=initial, prefix="inbox")

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if self.instance.project.inboxes.filter(name=name).exists():
            raise ValidationError("This project already has an inbox of this name.")
        return name


def may_add_inbox(request: HttpRequest) -> bool:
    """An inbox opens a folder of the server to a project, so it is for the site's administrators to allow."""
    return cast(Account, request.user).has_perm("schedules.add_inbox")


def add_inbox(request: HttpRequest, form: InboxForm) -> Inbox | None:
    if not may_add_inbox(request):
        raise PermissionDenied("Only administrators of this site can add an inbox.")
    return form.save() if form.is_valid() else None


def new_inbox(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    require_editor(request.user, project)
    form = InboxForm(project, request.POST or None)
    if inbox := add_inbox(request, form):
        messages.success(request, f"Put files in {inbox.location}, and a schedule can import them.")
        return redirect("schedules", project.pk)
    return project_page(request, project, "schedules/new_inbox", {"form": form})
