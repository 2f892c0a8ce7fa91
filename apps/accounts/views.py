"""Signing in by link, the account's own pages, new projects and invitations."""

from typing import cast

import sesame.views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from apps.accounts import members
from apps.accounts.forms import EmailAddressForm, NewAccountForm, ProjectForm
from apps.accounts.models import Account, Invitation, digest_of


class SignInLink(sesame.views.LoginView):
    def login_failed(self) -> HttpResponse:
        if self.request.user.is_authenticated:
            return redirect("home")
        messages.warning(self.request, "That link was used already, or is more than a day old.")
        return redirect("sign-in")


def password(request: HttpRequest) -> HttpResponse:
    account = cast(Account, request.user)
    form_class = PasswordChangeForm if account.has_usable_password() else SetPasswordForm
    form = form_class(account, request.POST or None)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, f"Your password is set. Sign in as “{account}”.")
        return redirect("home")
    return render(request, "core/form_page.html", {"form": form, "title": "Set a password", "action": "Save"})


def new_project(request: HttpRequest) -> HttpResponse:
    form = ProjectForm(cast(Account, request.user), request.POST or None)
    if form.is_valid():
        return redirect(form.create())
    return render(request, "core/form_page.html", {"form": form, "title": "New project", "action": "Create"})


def account(request: HttpRequest) -> HttpResponse:
    account = Account.objects.get(pk=cast(Account, request.user).pk)  # a form changes its instance even when invalid
    form = EmailAddressForm(request.POST or None, instance=account)
    if form.is_valid():
        account.save(update_fields=["email"])
        messages.success(request, "Your address is saved." if account.email else "Your address is removed.")
        return redirect("account")
    memberships = account.memberships.select_related("project").order_by("project")
    context = {"form": form, "memberships": memberships, "sends_email": settings.SENDS_EMAIL}
    return render(request, "accounts/account.html", context)


@login_not_required
@never_cache
@transaction.atomic
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Joins the project, after making an account if need be. It takes a POST, since mail scanners open links."""
    invitation = Invitation.objects.usable().select_for_update(of=["self"]).filter(digest=digest_of(secret)).first()
    if invitation is None:
        return render(request, "accounts/no_invitation.html", status=404)
    account = request.user
    if invitation.project.role_of(account):
        messages.info(
            request, f"You are a member of “{invitation.project}” already, so the invitation is still unused."
        )
        return redirect(invitation.project)
    if account.is_authenticated and not invitation.is_for(account):
        return render(request, "accounts/other_address.html", status=403)
    form = None if account.is_authenticated else NewAccountForm(request, invitation)
    if form is not None and form.is_valid():
        account = form.save()
        login(request, account, "django.contrib.auth.backends.ModelBackend")
    if request.method == "POST" and isinstance(account, Account):
        members.accept(invitation, account)
        messages.success(request, f"You have joined “{invitation.project}” as {invitation.role}.")
        return redirect(invitation.project)
    return render(request, "accounts/invitation.html", {"invitation": invitation, "form": form})
