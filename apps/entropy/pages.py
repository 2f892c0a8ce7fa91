"""What the result page of an entropy job shows: the overview or, where the query names one, a trajectory."""

from typing import Any

import numpy as np
from django.core.paginator import Paginator
from django.http import QueryDict

from apps.core.formatting import counted, decimal, percent
from apps.core.http import query_text
from apps.entropy import charts
from apps.entropy.loading import inspector_of
from apps.entropy.models import ExposedTrajectory
from apps.entropy.rankings import BITS, CLASSICAL, RANKINGS
from apps.jobs.models import Job
from ml.entropy.inspecting import MOST_PLACES
from ml.entropy.inverse import SURE
from ml.entropy.result import SURE_BITS, WRONG_CHANCE

PAGE_ROWS = 15
FEWEST_POINTS = 5  # of a zone, for the map to colour it
ATTACKERS = {"order": "knows only the order of the revealed places", "steps": "can count the steps between places"}


def finding(job: Job) -> str:
    report = job.report
    if not report["revealing"]:
        scored = f"{report['scored']:,} of {counted(report['trajectories'], 'trajectory,trajectories')} could be scored"
        if not report["scored"]:
            return f"{scored}. The table gives the reasons; smaller zones or longer trajectories may help."
        median = decimal(report["figures"]["entropy_bits"]["median"], 1)
        return f"{scored}, with a median of {median} bits between their ends. None has a point to reveal on its way."
    before, after = (decimal(report["revealing_figures"][column.name]["median"], 1) for column in BITS[:2])
    fell, rose = (percent(report[name] / report["revealing"]) for name in ("fell", "rose"))
    return (
        f"For an attacker who {ATTACKERS[job.parameters['attacker']]}, revealing takes the median entropy from "
        f"{before} to {after} bits. It falls for {fell}, and rises for {rose}, of the "
        f"{counted(report['revealing'], 'trajectory,trajectories')} with a revealed point."
    )


def result_context(job: Job, query: QueryDict) -> dict[str, Any]:
    context = {"report": job.report, "is_own_chain": _is_own_chain(job), "sure": SURE}
    if name := query_text(query, "trajectory"):
        if selected := job.exposed_trajectories.filter(trajectory=name).first():
            return context | _trajectory(job, selected)
        context["unknown"] = name
    return context | _overview(job) | _ranking(job, query)


def _is_own_chain(job: Job) -> bool:
    inputs = {link.role: link.asset_id for link in job.inputs}
    return inputs.get("population", inputs["dataset"]) == inputs["dataset"]


def _overview(job: Job) -> dict[str, Any]:
    report = job.report
    return {
        "map": {"bounds": report["bounds"]},
        "fewest_points": FEWEST_POINTS,
        "sure_bits": SURE_BITS,
        "wrong_chance": WRONG_CHANCE,
        "figures": [
            (column, report["revealing_figures"][column.name], report["figures"][column.name])
            for column in RANKINGS["trajectories"].columns
            if column.name in report["figures"]
        ],
        "entropies": report["entropies"] and charts.entropies(report["entropies"]),
        "ratios": report["ratios"] and charts.ratios(report["ratios"]),
        "by_revealed": charts.by_revealed(report["by_revealed"]),
        "residence": report["residence"] and charts.residence(report["residence"]),
    }


def _ranking(job: Job, query: QueryDict) -> dict[str, Any]:
    table = "people" if query.get("table") == "people" else "trajectories"
    ranking = RANKINGS[table]
    page, order = Paginator(ranking.rows(job, query), PAGE_ROWS).get_page(query.get("page")), ranking.order(query)
    directions = {order.removeprefix("-"): "descending" if order.startswith("-") else "ascending"}
    return {
        "table": table,
        "asked": {"person": query_text(query, "person"), "show": query_text(query, "show"), "order": order},
        "views": {name: title for name, (title, _) in ranking.views.items()},
        "headings": [
            (column, directions.get(column.name), column.name if order == f"-{column.name}" else f"-{column.name}")
            for column in ranking.columns
        ],
        "page": page,
        "rows": [(row, [column.show(row[column.name]) for column in ranking.columns]) for row in page],
    }


def _trajectory(job: Job, selected: ExposedTrajectory) -> dict[str, Any]:
    inspector, states = inspector_of(job, selected), np.array(selected.states, int)
    counts = inspector.counts[states[:-1], states[1:]].tolist() if selected.steps else []
    leaving = inspector.counts.sum(axis=1)[states[:-1]].tolist()
    places = inspector.stored.centres[states].round(6).tolist()
    person = job.exposed_people.filter(person=selected.person).first()
    everyone = job.report["people"]
    return {
        "selected": selected,
        "most_places": MOST_PLACES if inspector.stored.is_smoothed and inspector.chain.states > MOST_PLACES else None,
        "map": {"bounds": job.report["bounds"]},
        # As frontend/src/entropy/trajectory.ts reads it.
        "route": {
            "states": selected.states,
            "places": places,
            "shown": selected.shown,
            "levels": selected.levels,
            "minutes": np.round(selected.minutes, 1).tolist(),
            "counts": list(zip(counts, leaving, strict=True)),
            "attacker": job.parameters["attacker"],
            "threshold": job.parameters["threshold"],
        },
        "person": person,
        "measures": [
            (
                column,
                column.show(getattr(person, column.name)),
                everyone[column.name]
                and {name: column.show(everyone[column.name][name]) for name in ("low", "median", "high")},
            )
            for column in (CLASSICAL if person else ())
        ],
    }
