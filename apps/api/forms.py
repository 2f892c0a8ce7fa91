"""The form that makes a token."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.accounts.models import Account, Token


class TokenForm(forms.ModelForm):
    class Meta:
        model = Token
        fields = ["name"]

    def __init__(self, account: Account, data: Any) -> None:
        super().__init__(data)
        self.account = account

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if self.account.tokens.filter(name=name).exists():
            raise ValidationError("You already have a token of this name. Choose another, or revoke that one.")
        return name
