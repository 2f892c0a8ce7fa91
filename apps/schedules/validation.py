"""Whether a step's inputs will suit it, as far as that is known before earlier steps have made them."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import Value

from apps.catalog.models import Asset
from apps.jobs.registry import Input, Kind
from apps.jobs.selection import select
from apps.jobs.submit import with_fallbacks
from apps.jobs.validation import check_compatibility, metadata_of
from apps.schedules.steps import ASSET, STEP, EditorStep
from ml.contract import InputError
from ml.metadata import Metadata


def may_suit(spec: Input, source: str, earlier: Sequence[EditorStep]) -> bool:
    if not spec.only or not (producer := _producer(source, earlier)):
        return True
    known = {"method": _method(producer), "origin": _origin(source, earlier)}
    # What is not known yet is NULL, and a condition that comes out as NULL passes.
    fields = [field for field in spec.type._meta.fields if not field.is_relation]
    return spec.only.check({field.name: Value(known.get(field.name), output_field=field) for field in fields})


def check_step(
    kind: Kind, sources: Mapping[str, str], values: Mapping[str, Any], earlier: Sequence[EditorStep]
) -> None:
    """Make `submit`'s checks on the fixed inputs. Of the other inputs, only a model's method is known yet."""
    for setting in kind.settings:
        if setting.once and values.get(setting.name, setting.default) != setting.default:
            raise InputError("This can be right for only one run, so leave it empty in a schedule.", setting.name)
    fixed = {
        name: Asset.objects.get(pk=source.removeprefix(f"{ASSET}:"))
        for name, source in sources.items()
        if source.startswith(f"{ASSET}:")
    }
    if len(fixed) == len(sources):
        return check_compatibility(kind, select(kind, with_fallbacks(kind, fixed), values), values)
    known = {spec.name: Metadata() for spec in kind.inputs if spec.fallback}
    for name, source in sources.items():
        method = (producer := _producer(source, earlier)) and _method(producer)
        known[name] = metadata_of(fixed[name]) if name in fixed else Metadata(model={"type": method} if method else {})
    kind.parse(values).check(known)


def _method(producer: EditorStep) -> str | None:
    defaults = {setting.name: setting.default for setting in producer.kind.settings}
    return producer.values.get("method") or defaults.get("method")


def _producer(source: str, earlier: Sequence[EditorStep]) -> EditorStep | None:
    return next((step for step in earlier if source.startswith(f"{STEP}:{step.key}:")), None)


def _origin(source: str, earlier: Sequence[EditorStep]) -> str | None:
    if not (producer := _producer(source, earlier)):
        return None
    declared = next((output.origin for output in producer.kind.outputs if output.origin), None)
    return declared or _origin(producer.values.get("dataset") or "", earlier[: earlier.index(producer)])
