from typing import cast

import sesame.views
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Account, Project

ProjectForm = modelform_factory(Project, fields=["name"])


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
    account = cast(Account, request.user)
    form = ProjectForm(request.POST or None)
    if form.is_valid():
        name = form.cleaned_data["name"]
        if not Project.objects.visible_to(account).filter(name=name).exists():
            return redirect(Project.objects.create_for(account, name))
        form.add_error("name", "You already have a project of this name.")
    return render(request, "core/form_page.html", {"form": form, "title": "New project", "action": "Create"})
