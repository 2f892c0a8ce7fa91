"""Gives a project an inbox, without a visit to the admin."""

from typing import cast

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Account, Project
from apps.dashboard.shortcuts import render_project_page
from apps.schedules.forms import InboxForm
from apps.schedules.models import Inbox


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
    return render_project_page(request, project, "schedules/new_inbox.html", {"form": form})
