"""A data set's page. Its map's panels are in `flows` and `track`."""

import json
from typing import Any

from django.core.files.storage import default_storage
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.access import get_visible
from apps.catalog import maps
from apps.catalog.models import Dataset
from apps.core.downloads import csv_download
from apps.core.formatting import counted
from apps.dashboard import charts
from apps.dashboard.charts import format_duration, format_number
from apps.dashboard.shortcuts import render_asset_page
from apps.dashboard.views import flows, track
from apps.jobs.ledger import Ledger
from apps.jobs.registry import assess_suitability, importer_of
from ml.traces.notices import caution
from ml.traces.profile import Profile
from ml.traces.provenance import PROVENANCE_FILE

PANELS = {"flows": flows.panel, "track": track.panel}


def dataset(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    if not dataset.profile:
        return render_asset_page(request, dataset, {"importer": importer_of(Dataset)})
    include_filled, view = maps.includes_filled(dataset, request.GET), request.GET.get("view", "")
    if not dataset.records and not include_filled:  # there is nothing else to show
        return redirect(f"{request.path}?{request.GET.urlencode()}&{maps.FILLED_QUERY}".replace("?&", "?"))
    observed = Profile.model_validate(dataset.profile)
    profile = _shown(observed, include_filled)
    view = view if view in PANELS else "density"
    context: dict[str, Any] = {
        "asset": dataset,
        "project": dataset.project,
        "can_edit": dataset.project.is_editable_by(request.user),
        "profile": profile,
        "include_filled": include_filled,
        "filled_query": maps.FILLED_QUERY if include_filled else "",
        "view": view,
        "views": {"density": "Density", "flows": "Flows", "track": "One track"},
        "panel": PANELS[view](dataset, request.GET) if view in PANELS else {"layers": {}},
        "suitabilities": assess_suitability(observed),
    }
    if request.headers.get("HX-Target") == "panel":
        return render(request, "dashboard/dataset/panel.html", context)
    full_page = {
        "finding": _finding(profile, include_filled),
        "caution": _caution(dataset),
        "flagged_days": dataset.days.exclude(flag="").count(),
        "appender": dataset.can_grow and importer_of(Dataset),
        "ledger": Ledger(dataset),
        "filled_share": dataset.filled_records / (dataset.records + dataset.filled_records),
        "map": maps.dataset_map(dataset, include_filled=include_filled),
        "timeline": charts.timeline(profile),
        "week": charts.week(profile),
        "distributions": charts.distributions(profile),
    }
    return render_asset_page(request, dataset, context | full_page)


def figures(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    include_filled = maps.includes_filled(dataset, request.GET)
    observed = Profile.model_validate(dataset.profile) if dataset.records or include_filled else None
    rows = charts.figure_rows(_shown(observed, include_filled)) if observed else []
    return csv_download("figures.csv", ["figure", "from", "to", "unit", "count"], rows)


def _shown(observed: Profile, include_filled: bool) -> Profile:
    return (include_filled and observed.with_filled) or observed


def _finding(profile: Profile, include_filled: bool) -> str:
    noun = "observed or filled record" if include_filled else "observed record" if profile.filled_records else "record"
    period, median_records, median_interval = (
        profile.period,
        *(profile.distributions[name].median for name in ("records", "interval")),
    )
    records, days = counted(period.records, noun), counted((period.last_day - period.first_day).days + 1, "day")
    if median_records is None:
        return f"{records} over {days}."
    owners = counted(profile.all_owners, "person,people" if profile.owner == "person" else "trajectory,trajectories")
    interval = (
        ""
        if median_interval is None
        else f", and records follow each other after a median of {format_duration(median_interval)}"
    )
    return (
        f"{records} of {owners} over {days}. The median {profile.owner} has {format_number(median_records)}{interval}."
    )


def _caution(dataset: Dataset) -> str:
    """What to tell anyone who holds this data set."""
    if dataset.origin != Dataset.Origin.GENERATED:
        return ""
    if PROVENANCE_FILE not in dataset.files:
        return caution(dataset.files, "")
    with default_storage.open(f"{dataset.folder}/{PROVENANCE_FILE}") as file:
        return caution(dataset.files, json.load(file)["label"])
