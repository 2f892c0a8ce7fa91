"""Runs a kind's preview while the page waits. It is a process like a job's, so a bad file cannot hurt the server."""

import json
import threading
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from apps.catalog.models import Asset, Dataset
from apps.core.scratch import scratch_folder
from apps.jobs.executor import OUT_FOLDER, JobFailed, Listener, compute, make_request, time_limit
from apps.jobs.ledger import Ledger
from apps.jobs.limits import ResourceLimits
from apps.jobs.registry import Kind, Preview
from apps.jobs.selection import select
from apps.jobs.submit import validated
from ml.contract import REPORT_FILE, InputError

TIMEOUT_SECONDS = 90
TOO_SLOW = (
    f"The preview took more than {TIMEOUT_SECONDS} seconds, and was stopped. The job itself can still be started."
)
MAX_RECORDS = 30_000_000
TOO_LARGE = f"A preview reads at most {MAX_RECORDS:,} records. The job itself can still be started."

_concurrency = threading.Semaphore(2)
_stop_events: WeakValueDictionary[str, threading.Event] = (
    WeakValueDictionary()
)  # by page, the event that stops its preview


def run_preview(
    kind: Kind, preview: Preview, inputs: Mapping[str, Asset], parameters: dict[str, Any], page: str = ""
) -> dict[str, Any]:
    """The preview's report, which holds only a `problem` if its process fails.

    It stops any preview that the same `page` asked for earlier, since nobody waits for that.
    """
    try:
        inputs = select(kind, inputs, parameters)
    except InputError as error:
        return {"problem": str(error), "asks": [error.field]}
    datasets = [Dataset.of(inputs[spec.name]) for spec in kind.inputs if spec.reads_records and spec.name in inputs]
    if preview.reads_records and any(dataset.records > MAX_RECORDS for dataset in datasets):
        return {"problem": TOO_LARGE}
    stop = threading.Event()
    if page:
        if earlier := _stop_events.get(page):
            earlier.set()
        _stop_events[page] = stop
    with _concurrency, scratch_folder("preview") as scratch, time_limit(TIMEOUT_SECONDS, stop):
        try:
            request = make_request(kind, preview.entry_point, parameters, inputs, scratch, preview.reads_records)
            compute(Listener(), request, scratch, stop, ResourceLimits.of())
            return dict(json.loads((scratch / OUT_FOLDER / REPORT_FILE).read_text()))
        except JobFailed as failure:
            return {"problem": TOO_SLOW if stop.is_set() else str(failure)}
        finally:
            stop.set()


def preview_release(kind: Kind, inputs: Mapping[str, Asset], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The preview of a kind that spends privacy budget, for the API and the command line. Problems are raised."""
    assert kind.can_spend and kind.preview
    errors: dict[str, str] = {}
    complete = validated(kind.schema, parameters, errors)
    if errors:
        raise ValidationError(errors)
    report = run_preview(kind, kind.preview, inputs, complete)
    if "problem" in report:
        raise ValidationError({NON_FIELD_ERRORS: report["problem"]})
    ledger = Ledger(Dataset.objects.get(pk=inputs["dataset"].pk))
    try:
        if report["epsilon"]:
            ledger.require_budget(report["epsilon"], {})
    except InputError as error:
        raise ValidationError({NON_FIELD_ERRORS: str(error)}) from error
    return report | {"budget": f"Releases have spent {ledger.spent:g} of these people's budget of {ledger.limit}."}
