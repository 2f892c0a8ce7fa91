"""Forms for assets and invitations."""

from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError

from apps.accounts.models import Invitation, Project
from apps.catalog.models import Asset
from apps.jobs import asset_actions


class AssetDetailsForm(forms.ModelForm):
    class Meta:
        model = Asset
        fields = ["name", "description"]
        widgets = {"description": forms.Textarea({"rows": 5})}
        help_texts = {"name": "The command line finds it by this name."}

    def clean_name(self) -> str:
        asset_actions.check_name(self.instance, self.cleaned_data["name"])
        return str(self.cleaned_data["name"])

    def store(self) -> None:
        """Save only these two fields, because an erasure may be changing the others."""
        self.instance.save(update_fields=["name", "description"])


class MoveForm(forms.Form):
    project = forms.ModelChoiceField(Project.objects.none(), label="To the project", empty_label=None)

    def __init__(self, account: Any, asset: Asset, data: Any) -> None:
        super().__init__(data)
        self.targets = Project.objects.editable_by(account).exclude(pk=asset.project_id)
        self.fields["project"].queryset = self.targets  # type: ignore[attr-defined]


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


class AssetAdminForm(AssetDetailsForm):
    class Meta(AssetDetailsForm.Meta):
        fields = ["name", "description", "project"]
        help_texts = {"project": "Its jobs move with it, and so does every asset that they tie it to."}

    def clean_project(self) -> Any:
        if "project" in self.changed_data:
            asset_actions.check_move(self.instance, self.cleaned_data["project"])
        return self.cleaned_data["project"]

    def clean(self) -> None:
        if {"name", "project"} <= set(self.changed_data):
            raise ValidationError("Rename it first, and then move it.")
