from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.access import get_visible
from apps.catalog import maps
from apps.catalog.models import Dataset
from apps.core.downloads import csv_download
from apps.core.tags import counted
from apps.dashboard import dataset_charts, flows_panel, track_panel
from apps.dashboard.asset_pages import asset_page
from apps.dashboard.dataset_charts import as_duration, as_number
from apps.jobs.ledger import Ledger
from apps.jobs.registry import all_kinds
from apps.synthesis.history import caution_of
from ml.traces.profile import Profile
from ml.traces.profiling.suitability import verdicts

PANELS = {"flows": flows_panel.panel, "track": track_panel.panel}


def dataset(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    if not dataset.profile:
        return asset_page(request, dataset, {})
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
        "verdicts": [(verdict, all_kinds().get(verdict.kind)) for verdict in verdicts(observed)],
    }
    if request.headers.get("HX-Target") == "panel":
        return render(request, "dashboard/dataset/panel.html", context)
    charts = {
        "finding": _finding(profile, include_filled),
        "caution": caution_of(dataset),
        "ledger": Ledger(dataset),
        "filled_share": dataset.filled_records / (dataset.records + dataset.filled_records),
        "map": maps.dataset_map(dataset, include_filled=include_filled),
        "timeline": dataset_charts.timeline(profile),
        "week": dataset_charts.week(profile),
        "distributions": dataset_charts.distributions(profile),
    }
    return asset_page(request, dataset, context | charts)


def figures(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    include_filled = maps.includes_filled(dataset, request.GET)
    observed = Profile.model_validate(dataset.profile) if dataset.records or include_filled else None
    rows = dataset_charts.figure_rows(_shown(observed, include_filled)) if observed else []
    return csv_download("figures.csv", ["figure", "from", "to", "unit", "count"], rows)


def _shown(observed: Profile, include_filled: bool) -> Profile:
    return (include_filled and observed.with_filled) or observed


def _finding(profile: Profile, include_filled: bool) -> str:
    noun = "observed or filled record" if include_filled else "observed record" if profile.filled_records else "record"
    period, each, step = profile.period, *(profile.distributions[name].median for name in ("records", "interval"))
    records, days = counted(period.records, noun), counted((period.last_day - period.first_day).days + 1, "day")
    if each is None:
        return f"{records} over {days}."
    whose = counted(profile.owners, "person,people" if profile.owner == "person" else "trajectory,trajectories")
    pace = "" if step is None else f", and records follow each other after a median of {as_duration(step)}"
    return f"{records} of {whose} over {days}. The median {profile.owner} has {as_number(each)}{pace}."
