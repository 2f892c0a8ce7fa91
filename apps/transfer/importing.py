from typing import Any

from django.http import QueryDict

from apps.catalog.maps import dataset_map
from apps.catalog.models import Dataset, Upload
from apps.core.tags import counted
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Output
from ml.traces.reading.parameters import ImportParameters


def _import_finding(job: Job) -> str:
    metrics = job.metrics
    whose = f"of {counted(metrics['people'], 'person,people')}" if metrics["people"] else "that name no person"
    rejected = f"{metrics['rows_rejected']:,} rejected" if metrics["rows_rejected"] else "none rejected"
    kept, read = counted(metrics["rows_kept"], "record"), counted(metrics["rows_read"], "row")
    return f"Kept {kept} {whose}: {read} read, {rejected}."


def _import_context(job: Job, query: QueryDict) -> dict[str, Any]:
    return {"map": dataset_map(Dataset.objects.get(links__job=job)), "columns": sorted(job.report["columns"].items())}


IMPORT_TRACES = Kind(
    name="import-traces",
    title="Import traces",
    help="Turn a file of check-ins or phone locations into a data set. Every row is accounted for.",
    icon="upload",
    parameters=ImportParameters,
    entry_point="ml.traces.reading.importer:import_traces",
    queue="io",
    inputs=(
        Input("file", Upload, "CSV, TSV or Parquet, gzipped or not, with a person, a time and a position in each row."),
    ),
    outputs=(Output("dataset", Dataset, "{file.stem}"),),
    result_template="transfer/import_result.html",
    result_context=_import_context,
    finding=_import_finding,
)
