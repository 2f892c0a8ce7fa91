from typing import Any

import shapely
from django.http import QueryDict

from apps.catalog.maps import dataset_map
from apps.catalog.models import Dataset, ZoneSet
from apps.core.tags import counted, percent
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Output, names_nobody
from ml.traces.area import parse_area
from ml.traces.preparing.parameters import PrepareParameters

OWNERS = {"person": "person,people", "trajectory": "trajectory,trajectories"}


def _finding(job: Job) -> str:
    metrics, first, last = job.metrics, job.report["funnel"][0], job.report["funnel"][-1]
    read, owners = counted(first["records"], "record"), counted(first["owners"], OWNERS[job.report["owner"]])
    whose = f", for {last['owners']:,} of {owners}" if first["owners"] else ""
    filled = f" Of what is left, {metrics['filled_kept']:,} are marked as filled." if "filled_kept" in metrics else ""
    if job.parameters["stays"]:
        stays, places = counted(last["records"], "stay"), counted(metrics["places"], "place")
        return f"Reduced {read} to {stays} at {places} ({metrics['places_shared']:,} shared){whose}.{filled}"
    return f"Kept {last['records']:,} of {read} ({percent(last['records'] / first['records'])}){whose}.{filled}"


def _context(job: Job, query: QueryDict) -> dict[str, Any]:
    made = Dataset.objects.filter(links__job=job, links__is_output=True).first()
    funnel, area = job.report["funnel"], job.parameters["area"]
    return {
        "map": made and dataset_map(made, include_filled=True),
        "area": area and shapely.to_geojson(parse_area(area)),
        "owners": OWNERS[job.report["owner"]].partition(",")[2],
        "funnel": [step | {"share": step["records"] / funnel[0]["records"]} for step in funnel],
    }


PREPARE = Kind(
    name="prepare",
    title="Prepare",
    help="Make a new data set from part of this one, without its bad fixes, or with GPS fixes reduced to stays.",
    icon="filter",
    parameters=PrepareParameters,
    entry_point="ml.traces.preparing.prepare:prepare",
    queue="cpu",
    saving_share=0.6,
    inputs=(
        Input("dataset", Dataset, "It stays as it is.", as_folder=True),
        Input("zones", ZoneSet, "Keep only what lies in one of its zones.", required=False),
    ),
    outputs=(Output("dataset", Dataset, "{dataset}, prepared"),),
    result_template="transfer/prepare_result.html",
    result_context=_context,
    finding=_finding,
    forget=names_nobody,
)
