"""Fixes which version and which days of each data set a job reads, when the job is submitted."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from apps.catalog.models import Asset, Dataset, SavedModel
from apps.jobs.models import Link
from apps.jobs.registry import Kind
from ml.contract import InputError
from ml.traces.last_days import LAST_DAYS, LastDays, first_of_last_days

SETTING = LastDays.mention(LAST_DAYS)


def select(kind: Kind, inputs: Mapping[str, Asset], values: Mapping[str, Any]) -> dict[str, Asset]:
    """The inputs, with each data set as the job would read it now."""
    last_days = values.get(LAST_DAYS) if kind.takes_last_days else None
    specs = [spec for spec in kind.inputs if spec.reads_records and spec.name in inputs]
    datasets = {spec.name: Dataset.objects.get(pk=inputs[spec.name].pk) for spec in specs}
    for spec in specs:
        link = spec.source_link and spec.source_link(inputs)
        if link and link.asset_id == inputs[spec.name].pk and (_is_training(link) or not last_days):
            whole = {name: dataset.as_read() for name, dataset in datasets.items()}
            return {**inputs, **whole, spec.name: _as_read_before(link, last_days)}
    read = {name: dataset.as_read(since=_since(dataset, last_days)) for name, dataset in datasets.items()}
    if last_days and kind.parse(values).spends:
        _require_shared_last_day(read["dataset"])
    return {**inputs, **read}


def _since(dataset: Dataset, last_days: int | None) -> date | None:
    """None if those days are all that it has."""
    if not (last_days and dataset.first_day and dataset.last_day):
        return None
    last = dataset.days.exclude(flag="stray").last()
    since = first_of_last_days(last.date if last else dataset.last_day, last_days)
    return since if since > dataset.first_day or dataset.filled_records else None


def _is_training(link: Link) -> bool:
    return any(output.type is SavedModel for output in link.job.declaration.outputs)


def _as_read_before(link: Link, last_days: int | None) -> Dataset:
    """Other records of the same people would let a generator pass its audit, whatever it had copied."""
    read = Dataset.of(link.read)
    span = (read.last_day - read.first_day).days + 1 if read.first_day and read.last_day else 0
    if last_days and last_days < min(span, link.job.parameters.get(LAST_DAYS) or span):
        raise InputError(
            f"This job reads the records of “{read}” that the model learnt from, which span more than {last_days} "
            f"days. Leave {SETTING} empty, or give it to the training.",
            LAST_DAYS,
        )
    return read


def _require_shared_last_day(dataset: Dataset) -> None:
    """If two people have records on the last day, nobody's absence changes which days are read."""
    if not ((last := dataset.days.last()) and last.people >= 2 and last.flag != "stray"):
        raise InputError(
            f"Too few people have records on the last day of “{dataset}”: counting back from it would reveal them. "
            f"Leave {SETTING} empty: the release's own first and last day choose its records.",
            LAST_DAYS,
        )
