"""A kind's form, derived from its declaration. Bounds are left to `submit`, so that they are checked in one place."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.accounts.models import Account, Project
from apps.catalog.models import Upload
from apps.jobs.models import Job
from apps.jobs.registry import Kind, Setting
from apps.jobs.submit import submit

FIELDS = {
    "boolean": forms.BooleanField,
    "integer": forms.IntegerField,
    "number": forms.FloatField,
    "string": forms.CharField,
}


class JobForm(forms.Form):
    def __init__(self, project: Project, kind: Kind, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.project, self.kind = project, kind
        for slot in kind.inputs:
            noun, candidates = str(slot.type._meta.verbose_name), slot.candidates(project)
            self.fields[slot.name] = forms.ModelChoiceField(
                candidates,
                label=noun.capitalize(),
                help_text=slot.help,
                required=slot.required,
                empty_label=(None if slot.required else "none")
                if candidates.exists()
                else f"This project has no suitable {noun} yet",
                widget=forms.HiddenInput if slot.type is Upload else forms.Select,
                error_messages=dict.fromkeys(["required", "invalid_choice"], f"Choose a {noun}."),
            )
        self.advanced = {setting.name for setting in kind.settings if setting.advanced}
        self.fields.update({setting.name: _field(setting) for setting in kind.settings})
        if kind.outputs:
            self.fields["name"] = forms.CharField(
                required=False, help_text="What to call the result. Empty picks a name."
            )

    def upload_fields(self) -> list[tuple[forms.BoundField, Upload | None]]:
        """The file inputs, each with the file that it already holds."""
        return [(field, self._chosen(field)) for field in self.hidden_fields()]

    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.advanced]

    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in self.advanced]

    def shows_advanced(self) -> bool:
        """Nothing that is wrong, or other than its default, stays folded away."""
        return any(
            field.errors or field.field.has_changed(field.field.initial, field.value())
            for field in self.advanced_fields()
        )

    def submit(self, account: Account) -> Job | None:
        """Start the job, or show why not on the form."""
        if not self.is_valid():
            return None
        values = dict(self.cleaned_data)
        name = values.pop("name", "")
        inputs = {slot.name: values.pop(slot.name) for slot in self.kind.inputs}
        try:
            return submit(
                account, self.project, self.kind, inputs, {k: v for k, v in values.items() if v not in ("", None)}, name
            )
        except ValidationError as error:
            self.add_error(None, error)
            return None

    @staticmethod
    def _chosen(field: forms.BoundField) -> Upload | None:
        try:
            return field.field.to_python(field.value())
        except ValidationError:
            return None


def _field(setting: Setting) -> forms.Field:
    options: dict[str, Any] = {
        "label": f"{setting.title} ({setting.unit})" if setting.unit not in setting.title.lower() else setting.title,
        "help_text": setting.help,
        "initial": setting.default,
        "required": False,
    }
    if setting.choices:
        blank = [("", "not stated")] if setting.default is None else []
        return forms.ChoiceField(choices=blank + [(choice, choice) for choice in setting.choices], **options)
    if setting.widget == "date":
        return forms.DateField(widget=forms.DateInput({"type": "date"}), **options)
    return FIELDS[setting.type](**options)
