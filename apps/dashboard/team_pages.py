"""A project's members and invitations."""

import logging
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.paginator import Paginator
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from apps.accounts import members
from apps.accounts.access import get_visible, require_administrator
from apps.accounts.log import Actor
from apps.accounts.models import Invitation, Membership, Project
from apps.core.addresses import absolute
from apps.core.mail import why_not_sent
from apps.dashboard.rendering import project_page
from apps.jobs.submissions import accepted_once

PAGE_ROWS = 50

logger = logging.getLogger(__name__)


class InvitationForm(forms.ModelForm):
    class Meta:
        model = Invitation
        fields = ["email", "role"]
        help_texts = {
            "email": "Only an account with this address can join. Without one, whoever has the link can. "
            + ("The link is mailed there too." if settings.SENDS_EMAIL else "This server mails nothing: pass it on.")
        }

    def __init__(self, project: Project, data: Any) -> None:
        super().__init__(data)
        self.project = project

    def clean_email(self) -> str:
        email: str = self.cleaned_data["email"]
        holders = self.project.memberships.filter(account__email__iexact=email, account__is_active=True)
        if email and (member := holders.first()):
            raise ValidationError(f"{member.account}, who has this address, is a member already.")
        return email


def team(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    everyone = project.memberships.select_related("account").order_by(Lower("account__username"), "pk")
    context = {
        "page": Paginator(everyone, PAGE_ROWS).get_page(request.GET.get("page")),
        "roles": Membership.Role.choices,
        "administers": project.is_administered_by(request.user),
        "invitations": Invitation.objects.usable().filter(project=project).select_related("sender"),
    }
    return project_page(request, project, "team", context)


@never_cache
@accepted_once
def invite(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    require_administrator(request.user, project)
    form = InvitationForm(project, request.POST or None)
    if not form.is_valid():
        return project_page(request, project, "team_invite", {"form": form, "roles": Membership.Role.choices})
    invitation, secret = members.invite(Actor.of(request), project, **form.cleaned_data)
    link = absolute(reverse("invitation", args=[secret]))
    if invitation.email and settings.SENDS_EMAIL:
        _mail(request, invitation, link)
    response = project_page(request, project, "team_invited", {"invitation": invitation, "secret": link})
    response["Location"] = reverse("team", args=[project.pk])
    return response


def _mail(request: HttpRequest, invitation: Invitation, link: str) -> None:
    subject = " ".join(f"Join “{invitation.project}” in mobilityweb".split())  # a header is one line
    text = render_to_string("accounts/invitation.txt", {"invitation": invitation, "link": link})
    try:
        send_mail(subject, text, None, [invitation.email])
    except (OSError, ValueError) as error:
        logger.warning("Could not mail %s: %s", invitation, error)
        messages.warning(request, f"{why_not_sent(error)} Pass the link on to {invitation.email} yourself.")
    else:
        messages.success(request, f"The link was mailed to {invitation.email}.")


@require_POST
def revoke_invitation(request: HttpRequest, invitation_id: int) -> HttpResponse:
    invitation = get_visible(request, Invitation, invitation_id)
    require_administrator(request.user, invitation.project)
    members.revoke(Actor.of(request), invitation)
    messages.success(request, "That invitation's link no longer works.")
    return redirect("team", invitation.project_id)


@require_POST
def change_role(request: HttpRequest, member_id: int) -> HttpResponse:
    member = get_visible(request, Membership, member_id)
    require_administrator(request.user, member.project)
    role = request.POST.get("role", "")
    try:
        members.change_role(Actor.of(request), member, role)
    except ValidationError as error:
        messages.warning(request, error.messages[0])
    else:
        messages.success(request, f"The role of {member.account} is now {role}.")
    return redirect("team", member.project_id)


def remove_member(request: HttpRequest, member_id: int) -> HttpResponse:
    """Anyone may leave."""
    member, problem = get_visible(request, Membership, member_id), ""
    leaves = member.account == request.user
    if not leaves:
        require_administrator(request.user, member.project)
    try:
        members.require_another_administrator(member)
        if request.method == "POST":
            members.remove(Actor.of(request), member)
            messages.success(request, f"{member.account} is no longer a member of “{member.project}”.")
            return redirect("home") if leaves else redirect("team", member.project_id)
    except ValidationError as error:
        problem = error.messages[0]
    context = {"member": member, "leaves": leaves, "problem": problem}
    return project_page(request, member.project, "team_remove", context)
