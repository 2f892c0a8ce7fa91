import csv
import re
from functools import partial
from pathlib import Path
from typing import Any

from django.http import QueryDict

from apps.catalog import storage
from apps.catalog.maps import dataset_map
from apps.catalog.models import Dataset, Upload
from apps.core.scratch import scratch_folder
from apps.core.tags import counted
from apps.jobs.forgetting import forget_in_csv, hidden, is_in
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Output, Preview, Search
from apps.transfer.import_preview import preview_context
from ml.spreadsheets import protect
from ml.traces.importing.parameters import ImportParameters
from ml.traces.matches import Match

REJECTED_FILE = "rejected.csv"
QUOTED = re.compile(r"(?<!\w)'.*?'(?!\w)")


def _import_finding(job: Job) -> str:
    metrics = job.metrics
    whose = f"of {counted(metrics['people'], 'person,people')}" if metrics["people"] else "that name no person"
    rejected = f"{metrics['rows_rejected']:,} rejected" if metrics["rows_rejected"] else "none rejected"
    kept, read = counted(metrics["rows_kept"], "record"), counted(metrics["rows_read"], "row")
    return f"Kept {kept} {whose}: {read} read, {rejected}."


def _import_context(job: Job, query: QueryDict) -> dict[str, Any]:
    return {"map": dataset_map(Dataset.objects.get(links__job=job)), "columns": sorted(job.report["columns"].items())}


def _search(job: Job, person: str) -> Match:
    if job.metrics["rows_rejected"]:
        with scratch_folder("search") as scratch:
            storage.fetch(job.folder, [REJECTED_FILE], scratch)
            with (scratch / REJECTED_FILE).open(encoding="utf-8", newline="") as file:
                if protect(person) in (row["person"] for row in csv.DictReader(file)):
                    return Match.ROW
    names = [*job.report["files"], *job.report["passed_over"]]
    return Match.TEXT if any(is_in(person, name) for name in names) else Match.NONE


def _forget(job: Job, person: str, files: Path) -> None:
    hide, report = partial(hidden, person), job.report  # a file or its folder may be named after its person
    forget_in_csv(
        files / REJECTED_FILE,
        person,
        owner="person",
        change=lambda column, row: hide(row[column]) if column == "file" else row[column],
    )
    examples = (example for example in report["examples"] if example["person"] != person)
    report["examples"] = [example | {"file": hide(example["file"])} for example in examples]
    for remarks in ("notes", "warnings"):
        report[remarks] = [QUOTED.sub(lambda quoted: hide(quoted[0]), remark) for remark in report[remarks]]
    report["files"] = list(map(hide, report["files"]))
    report["passed_over"] = {hide(name): hide(why) for name, why in report["passed_over"].items()}


IMPORT_TRACES = Kind(
    name="import-traces",
    title="Import traces",
    help="Turn a file of check-ins or phone locations into a data set. Every row is accounted for.",
    icon="upload",
    parameters=ImportParameters,
    entry_point="ml.traces.importing.importer:import_traces",
    queue="io",
    saving_share=0.6,
    inputs=(
        Input(
            "file",
            Upload,
            "Records with a person, a time and a position: CSV, TSV, xlsx, Parquet, JSON Lines, GeoJSON, GeoPackage or "
            "GPX, packed or not. Several files make one data set.",
        ),
    ),
    outputs=(Output("dataset", Dataset, "{file.stem}", Dataset.Origin.OBSERVED),),
    result_template="transfer/import_result.html",
    result_context=_import_context,
    finding=_import_finding,
    preview=Preview(
        "ml.traces.importing.preview:preview_traces",
        "transfer/import_preview.html",
        preview_context,
        needs="column_names",
    ),
    forget=_forget,
    search=Search("ml.traces.importing.search:search", _search),
)
