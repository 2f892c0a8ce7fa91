"""The form of a new sweep. Bounds are left to the kind's own parameters."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.accounts.models import Account
from apps.experiments.formatting import EMPTY, format_setting
from apps.experiments.models import Sweep
from apps.experiments.sweeps import MAX_RUNS, SEED, plan, start_sweep
from apps.jobs.models import Job
from apps.jobs.registry import Kind, Setting

AXES = ("first", "second")
ALL = "all"  # alone, it stands for every choice of a setting


def sweepable(kind: Kind) -> dict[str, Setting]:
    """Seeds have a field of their own, and an area is no word to put in a list."""
    return {setting.name: setting for setting in kind.settings if setting.name != SEED and setting.widget != "area"}


class ValuesField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(label="Values", max_length=2000, **options)

    def clean(self, value: Any) -> list[str | None]:
        words = [word.strip() for word in super().clean(value).split(",")]
        return [None if word == EMPTY else word for word in words if word]


class SweepForm(forms.Form):
    first = forms.ChoiceField(label="Setting", error_messages={"required": "Choose a setting."})
    first_values = ValuesField(required=False)
    second = forms.ChoiceField(label="Second setting", required=False)
    second_values = ValuesField(required=False)
    seeds = forms.IntegerField(
        min_value=1,
        max_value=MAX_RUNS,
        initial=1,
        help_text="Runs of each combination. Three or more show how much of a difference is chance.",
    )

    def __init__(self, like: Job, data: Any = None) -> None:
        super().__init__(data)
        self.like, self.settings = like, sweepable(like.declaration)
        self.planned: list[dict[str, Any]] = []
        scoring = like.declaration.scoring
        usable = self.settings.keys() - like.declaration.unused(like.parameters)
        suggested = [(name, text) for name, text in (scoring.sweep if scoring else {}).items() if name in usable]
        for axis, (name, text) in zip(AXES, suggested, strict=False):
            self.initial.update({axis: name, f"{axis}_values": text})
        choices = [(name, setting.title) for name, setting in self.settings.items()]
        for axis, blank in zip(AXES, ("Choose a setting", "none"), strict=True):
            self.fields[axis].choices = [("", blank), *choices]  # type: ignore[attr-defined]
        if SEED not in like.parameters:
            del self.fields["seeds"]

    def axes(self) -> list[tuple[forms.BoundField, forms.BoundField, str]]:
        """Each setting's two fields, with a hint at what may be typed."""
        return [(self[axis], self[f"{axis}_values"], self._hint(self[axis].value())) for axis in AXES]

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("first") and given["first"] == given.get("second"):
            self.add_error("second", "Choose another setting than the first, or none.")
        for axis in AXES:
            values = given.get(f"{axis}_values")
            if values == [ALL] and given.get(axis) and (choices := self.settings[given[axis]].choices):
                given[f"{axis}_values"] = list(choices)
            elif given.get(axis) and values is not None and len(values) < 2:
                self.add_error(f"{axis}_values", "Give two values or more, with commas between them.")
        if not self.errors:
            try:
                self.planned = plan(self.like, self._values())
            except ValidationError as error:
                self._show(error)

    def submit(self, account: Account) -> Sweep | None:
        """Start the sweep, or show why not on the form."""
        if not self.is_valid():
            return None
        try:
            return start_sweep(account, self.like, self._values())
        except ValidationError as error:
            self._show(error)
            return None

    def _values(self) -> dict[str, list[Any]]:
        given = self.cleaned_data
        values = {given[axis]: given[f"{axis}_values"] for axis in AXES if given[axis]}
        if given.get("seeds", 1) > 1:
            values[SEED] = [self.like.parameters[SEED] + step for step in range(given["seeds"])]
        return values

    def _show(self, error: ValidationError) -> None:
        fields = {self.cleaned_data[axis]: f"{axis}_values" for axis in AXES} | {SEED: "seeds"}
        for name, messages in error.message_dict.items():
            self.add_error(fields.get(name), messages[0])

    def _hint(self, name: str | None) -> str:
        if not (setting := self.settings.get(name or "")):
            return ""
        choices = setting.choices or (("yes", "no") if setting.type == "boolean" else ())
        sentences = [
            setting.help,
            f"Values: {', '.join(choices)}." if choices else f"In {setting.unit}." if setting.unit else "",
            f"The word “{ALL}” alone takes every one." if setting.choices else "",
            f"The word “{EMPTY}” leaves it empty." if setting.default is None else "",
            f"#{self.like.pk} has {format_setting(self.like.parameters.get(setting.name, setting.default))}.",
        ]
        return " ".join(filter(None, sentences))
