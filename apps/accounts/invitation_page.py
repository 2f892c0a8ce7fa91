"""Where an invitation's link leads: an account joins, and someone new makes one first."""

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import UserCreationForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from apps.accounts import members
from apps.accounts.models import Account, Invitation, digest_of


class NewAccountForm(UserCreationForm):
    class Meta(UserCreationForm.Meta):
        model = Account
        fields = ("username", "email")
        labels = {"email": "E-mail address"}
        help_texts = {"username": "Letters, digits and @ . + - _", "email": "Optional. For failures of your schedules."}

    def __init__(self, request: HttpRequest, invitation: Invitation) -> None:
        super().__init__(request.POST or None, initial={"email": invitation.email})
        if invitation.email:
            self.fields["email"].disabled = True
            self.fields["email"].help_text = "The invitation is for this address."
        self.fields["password1"].help_text = "At least 10 characters, and not a common one."
        self.fields["password2"].help_text = ""


@login_not_required
@never_cache
@transaction.atomic
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses it up, because mail scanners open every link."""
    found = Invitation.objects.usable().select_for_update(of=["self"]).filter(digest=digest_of(secret)).first()
    if found is None:
        return render(request, "accounts/no_invitation.html", status=404)
    account = request.user
    if found.project.role_of(account):
        messages.info(request, f"You are a member of “{found.project}” already, so the invitation is still unused.")
        return redirect(found.project)
    if account.is_authenticated and not found.is_for(account):
        return render(request, "accounts/other_address.html", status=403)
    form = None if account.is_authenticated else NewAccountForm(request, found)
    if form is not None and form.is_valid():
        account = form.save()
        login(request, account, "django.contrib.auth.backends.ModelBackend")
    if request.method == "POST" and isinstance(account, Account):
        members.accept(found, account)
        messages.success(request, f"You have joined “{found.project}” as {found.role}.")
        return redirect(found.project)
    return render(request, "accounts/invitation.html", {"invitation": found, "form": form})
