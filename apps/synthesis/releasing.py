"""What is made to be handed out: counts by zone, and what they share with the private generator."""

import json
from collections.abc import Mapping
from typing import Any

import h3
import shapely
from django.db.models import Q
from django.http import QueryDict

from apps.catalog.models import Asset, Dataset, ZoneSet
from apps.catalog.zones import zone_sets_in
from apps.core.tags import counted
from apps.jobs.ledger import Ledger, ledger_of
from apps.jobs.models import Job
from apps.jobs.registry import Input, Kind, Preview
from ml.contract import InputError
from ml.synthesis.private.parameters import SUPPRESSION_WARNING, CountsParameters, DomainSettings, require_few_zones
from ml.traces.area import parse_area
from ml.traces.geometry import bulk_bounds
from ml.traces.notices import grade_epsilon

ENDS = ("origin", "destination")
TABLES = {
    "people": "People, by their number of trajectories",
    "starts": "When trajectories start",
    "steps": "Ending, staying or moving, by hour",
    "gaps": "Time between records",
    "jumps": "Length of moves",
    "zones": "Records by zone",
    "hours": "Records by zone and hour",
    "moves": "Moves between the busiest zones",
    "moves_by_part": "Moves by part of the day",
}


def check_release(inputs: Mapping[str, Asset], bounds: DomainSettings) -> None:
    """Turns away what would spend the budget on nothing. The job itself cannot, since that would depend on the data."""
    if not (bounds.first_day and bounds.last_day):
        return
    dataset = Dataset.objects.get(pk=inputs["dataset"].pk)
    if dataset.origin == Dataset.Origin.GENERATED:
        raise InputError(
            f"“{dataset}” is generated, and hiding its people would not hide the real ones. Choose those.", "dataset"
        )
    assert dataset.first_day and dataset.last_day
    if bounds.last_day < dataset.first_day or dataset.last_day < bounds.first_day:
        # Only the months: its very first and last day are somebody's, and would be copied into the settings.
        months = f"{dataset.first_day:%B %Y} to {dataset.last_day:%B %Y}"
        raise InputError(f"“{dataset}” has records from {months}, but all outside these days.", "first_day")
    zones = ZoneSet.objects.get(pk=inputs["zones"].pk) if "zones" in inputs else None
    if zones:
        require_few_zones(zones.size)
        is_reached = zone_sets_in(dataset.bounds).filter(pk=zones.pk).exists()
    else:
        bulk = shapely.multipoints([dataset.bounds[:2], dataset.bounds[2:]]).envelope
        is_reached = parse_area(bounds.area or "").intersects(bulk)
    if not is_reached:
        raise InputError(
            f"The bulk of “{dataset}” lies outside {f'“{zones}”' if zones else 'this area'}. "
            "Longitudes come before latitudes. To release an outlying part, cut it out with “Prepare” first.",
            "zones" if zones else "area",
        )


def release_context(job: Job, query: QueryDict) -> dict[str, Any]:
    if not job.spends:
        return {}
    tables = job.report.get("tables", {})
    return {
        "ledger": ledger_of(job),
        "tables": [tables[name] | {"title": title} for name, title in TABLES.items() if name in tables],
    }


def release_preview(entry_point: str) -> Preview:
    return Preview(entry_point, "synthesis/release_preview.html", _budget_after, needs="guarantee")


def _budget_after(form: Any, report: dict[str, Any]) -> dict[str, Any]:
    if not report.get("epsilon"):
        return {}
    ledger = Ledger(form.chosen("dataset"))
    total = round(ledger.spent + report["epsilon"], 6)
    return {"ledger": ledger, "total": total, "total_grade": grade_epsilon(total)}


def _counts_context(job: Job, query: QueryDict) -> dict[str, Any]:
    context = release_context(job, query) or {"caution": SUPPRESSION_WARNING}
    if centres := job.report.get("centres"):
        flows = [
            {end: row[end] for end in ENDS} | {"moves": row["people"], "ends": [centres[row[end]] for end in ENDS]}
            for row in job.report["flows"]
        ]
        bounds = bulk_bounds(*shapely.get_coordinates(shapely.from_geojson(json.dumps(job.report["outlines"]))).T)
        context["map"] = {"bounds": bounds, "flows": flows, "flowUnit": "people", "cells": job.report["outlines"]}
    return context


def _finding(job: Job) -> str:
    metrics = job.metrics
    counts = f"{counted(metrics['zones'], 'zone')} and {counted(metrics['flows'], 'flow')}"
    if "epsilon" not in metrics:
        return f"Counts for {counts}, each of at least {job.parameters['min_people']:,} people, with no guarantee."
    if "flows_threshold" not in metrics:
        return f"Capped counts for {counts}, with epsilon {metrics['epsilon']:g} for each person and no threshold."
    cells = ""
    if "h3" in metrics:
        cells = f", in H3 cells of resolution {metrics['h3']} ({h3.average_hexagon_area(int(metrics['h3'])):,.1f} km²)"
    return f"{counts} stand clear of the noise at epsilon {metrics['epsilon']:g} for each person{cells}."


# It has no `forget`: exact counts, less the records that stay, would be the erased person's visits.
EXPORT_COUNTS = Kind(
    name="export-counts",
    title="Export counts",
    help="Count the people in each zone and along each flow, with differential privacy, to hand out.",
    icon="shield-lock",
    parameters=CountsParameters,
    entry_point="ml.synthesis.private.counts:export_counts",
    queue="cpu",
    inputs=(
        Input(
            "dataset",
            Dataset,
            "Records of known people.",
            only=Q(people__gte=2) & ~Q(origin=Dataset.Origin.GENERATED),
            unless="is generated, or names fewer than two people.",
            as_folder=True,
        ),
        Input("zones", ZoneSet, "The zones to release. Or give an area.", required=False, suggested=Q(pk=None)),
    ),
    check=check_release,
    result_template="synthesis/counts.html",
    preview=release_preview("ml.synthesis.preview:preview_counts"),
    result_context=_counts_context,
    finding=_finding,
)
