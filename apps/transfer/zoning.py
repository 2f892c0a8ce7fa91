from typing import Any

from django.http import QueryDict

from apps.catalog.maps import zone_set_map
from apps.catalog.models import Upload, ZoneSet
from apps.catalog.spreads import spread
from apps.core.tags import counted
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Output
from ml.traces.importing.zones.parameters import ZoneParameters


def _finding(job: Job) -> str:
    metrics = job.metrics
    made = f"Imported {counted(metrics['zones'], 'zone')}"
    if "rows_read" in metrics:
        made += f", {metrics['zones_matched']:,} of them with figures from the table"
    changes = [
        f"{counted(count, 'feature')} {change.replace('_', ' ')}"
        for change in ("repaired", "merged", "left_out")
        if (count := metrics[f"features_{change}"])
    ]
    overlaps = [counted(metrics["overlaps"], "overlap")] if metrics["overlaps"] else []
    return "; ".join([made, *changes, *overlaps]) + "."


def _context(job: Job, query: QueryDict) -> dict[str, Any]:
    zone_set = ZoneSet.objects.filter(links__job=job, deleted=None).first()
    return {
        "map": zone_set and zone_set_map(zone_set, spread(zone_set)),
        "zones_unmatched": job.metrics["zones"] - job.metrics["zones_matched"],
    }


IMPORT_ZONES = Kind(
    name="import-zones",
    title="Import zones",
    help="Turn polygons, such as census block groups, into a zone set, and join a table of figures to them.",
    icon="polygon",
    parameters=ZoneParameters,
    entry_point="ml.traces.importing.zones.importer:import_zones",
    queue="io",
    inputs=(
        Input(
            "file",
            Upload,
            "Polygons: a shapefile (zipped, or all its parts), GeoJSON, a GeoPackage or GeoParquet.",
            title="File",
        ),
        Input(
            "attributes",
            Upload,
            "A table with a row for each zone, such as ACS figures as the Census Bureau serves them.",
            required=False,
            title="Attributes",
        ),
    ),
    outputs=(Output("zones", ZoneSet, "{file.stem}"),),
    result_template="transfer/zones_result.html",
    result_context=_context,
    finding=_finding,
)
