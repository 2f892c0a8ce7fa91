"""Whether what an earlier step will make suits an input, as far as that is known before it exists."""

from collections.abc import Sequence

from django.db.models import Value

from apps.jobs.registry import Input
from apps.schedules.chain import STEP, Draft


def may_suit(slot: Input, source: str, earlier: Sequence[Draft]) -> bool:
    if not slot.only or not (maker := _maker(source, earlier)):
        return True
    defaults = {setting.name: setting.default for setting in maker.kind.settings}
    known = {"method": maker.values.get("method") or defaults.get("method"), "origin": _origin(source, earlier)}
    # What is not known yet is NULL, and a condition that comes out as NULL passes.
    fields = [field for field in slot.type._meta.fields if not field.is_relation]
    return slot.only.check({field.name: Value(known.get(field.name), output_field=field) for field in fields})


def _maker(source: str, earlier: Sequence[Draft]) -> Draft | None:
    return next((draft for draft in earlier if source.startswith(f"{STEP}:{draft.key}:")), None)


def _origin(source: str, earlier: Sequence[Draft]) -> str | None:
    if not (maker := _maker(source, earlier)):
        return None
    declared = next((output.origin for output in maker.kind.outputs if output.origin), None)
    return declared or _origin(maker.values.get("dataset") or "", earlier[: earlier.index(maker)])
