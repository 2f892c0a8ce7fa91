import json
from typing import Any

from django.core.files.storage import default_storage
from django.http import QueryDict
from django.template.defaultfilters import filesizeformat

from apps.catalog.models import Dataset
from apps.core.tags import counted
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind
from ml.traces.exporting.parameters import ExportParameters
from ml.traces.notices import with_epsilon
from ml.traces.provenance import PROVENANCE_FILE

FORMATS = {"csv": "CSV", "parquet": "GeoParquet", "gpkg": "GeoPackage", "geojson": "GeoJSON"}


def _finding(job: Job) -> str:
    size = filesizeformat(job.metrics["bytes"])
    return f"Wrote {counted(job.metrics['records'], 'record')} as {size} of {FORMATS[job.parameters['format']]}."


def _caution(job: Job, query: QueryDict) -> dict[str, Any]:
    dataset, label = job.inputs[0].asset, None
    if PROVENANCE_FILE in dataset.files and not dataset.deleted:
        with default_storage.open(f"{dataset.folder}/{PROVENANCE_FILE}") as file:
            label = json.load(file)["label"]
    return {"caution": with_epsilon(job.report.get("caution") or "", label)}


# It has no `forget`, so erasing a person removes the file.
EXPORT = Kind(
    name="export",
    title="Export",
    help="Write a data set as one file that QGIS, kepler.gl or pandas reads, and that imports again unchanged.",
    icon="download",
    parameters=ExportParameters,
    entry_point="ml.traces.exporting.export:export",
    queue="io",
    inputs=(Input("dataset", Dataset, "All its records are written. To export a part, prepare it.", as_folder=True),),
    result_template="transfer/export_result.html",
    result_context=_caution,
    finding=_finding,
)
