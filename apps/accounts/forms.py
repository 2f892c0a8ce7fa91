"""Forms for accounts and projects."""

from typing import Any

from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from apps.accounts.models import Account, Invitation, Project


class ProjectForm(forms.ModelForm):
    class Meta:
        model = Project
        fields = ["name"]

    def __init__(self, account: Account, data: Any) -> None:
        super().__init__(data)
        self.account = account

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Project.objects.visible_to(self.account).filter(name=name).exists():
            raise ValidationError("You already have a project of this name.")
        return name

    def create(self) -> Project:
        return Project.objects.create_for(self.account, self.cleaned_data["name"])


class EmailAddressForm(forms.ModelForm):
    class Meta:
        model = Account
        fields = ["email"]
        labels = {"email": "E-mail address"}
        help_texts = {"email": "For invitations, and for failures of your schedules. Your teams can see it."}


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
