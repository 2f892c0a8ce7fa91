"""Where an account sets its e-mail address."""

from typing import cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.models import Account


class AddressForm(forms.ModelForm):
    class Meta:
        model = Account
        fields = ["email"]
        labels = {"email": "E-mail address"}
        help_texts = {"email": "For invitations, and for failures of your schedules. Your teams can see it."}


def account(request: HttpRequest) -> HttpResponse:
    account = Account.objects.get(pk=cast(Account, request.user).pk)  # a form changes its instance even when invalid
    form = AddressForm(request.POST or None, instance=account)
    if form.is_valid():
        account.save(update_fields=["email"])
        messages.success(request, "Your address is saved." if account.email else "Your address is removed.")
        return redirect("account")
    memberships = account.memberships.select_related("project").order_by("project")
    context = {"form": form, "memberships": memberships, "sends_email": settings.SENDS_EMAIL}
    return render(request, "accounts/account.html", context)
