"""The entry point that exports counts by zone and flows between zones, with noise or without the small cells."""

import json
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ml.contract import Metrics, Reporter
from ml.metadata import blank_metadata
from ml.outputs import write_download, write_report
from ml.progress import Progress
from ml.synthesis.private import thresholding
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.noise import Noisy, drawn_once
from ml.synthesis.private.parameters import SUPPRESSION_WARNING, CountsParameters
from ml.synthesis.private.visits import Visits, visits_in
from ml.traces.notices import NOTICE_FILE, describe_epsilon
from ml.traces.records import Source, read_chunks
from ml.traces.release_domain import ReleaseDomain
from ml.traces.zones import simplified_geojson

ZONES_FILE, FLOWS_FILE = "zone-counts.csv", "flows.csv"
TABLES = {"zones": "records", "flows": "moves"}  # each with what a visit to it is
LARGEST_SHARE = 0.5  # of a cell's records or moves that suppression lets one person have made
ROWS_SHOWN = 100
MOVE = "A move is two records in a row of one trajectory, in different zones."
HOW_TO_READ = (
    "“people” estimates how many different people had a record in the zone, or moved along the flow. The true number "
    f"lies from “people_low” to “people_high”, and so within “margin”, for 95% of the rows or more. "
    f"The estimates of one file tend to err the same way. {MOVE}"
)
MISSING_ROWS = (
    "A missing row did not stand clear of the noise, and may still have had many people. Do not add rows up: one "
    "person can be in several."
)
NO_FLOWS = (
    "No flow stands clear of the noise. That takes more people, a longer period, larger zones or a higher epsilon."
)

Tables = dict[str, pd.DataFrame]  # by cell


def export_counts(
    parameters: CountsParameters, out: Path, reporter: Reporter, *, dataset: Source, zones: Path | None = None
) -> Metrics:
    parameters.check(blank_metadata(dataset=dataset, zones=zones))
    counting = Progress(reporter).part(0, 0.95, "Counting")
    frame = build_domain(parameters, zones)
    figures: Metrics = {}
    if parameters.spends:
        frame, tables, figures = _with_noise(dataset, frame, parameters, counting)
    else:
        visits = zip(TABLES, visits_in(read_chunks(dataset, progress=counting), frame), strict=True)
        tables = {name: _suppressed(each, TABLES[name], parameters.min_people) for name, each in visits}
    places = frame.centres.round(6).set_axis(frame.zone_ids)
    by_zone = tables["zones"].set_axis(frame.zone_ids[tables["zones"].index]).join(places).reset_index(names="zone")
    ends = [frame.zone_ids[end] for end in np.divmod(tables["flows"].index.to_numpy(), len(frame.zone_ids))]
    flows = tables["flows"].set_axis(pd.MultiIndex.from_arrays(ends, names=["origin", "destination"])).reset_index()
    write_download(out / ZONES_FILE, by_zone)
    write_download(out / FLOWS_FILE, flows)
    (out / NOTICE_FILE).write_text(_notice(parameters, frame), encoding="utf-8")
    notes = [NO_FLOWS] * bool(parameters.spends and flows.empty)
    write_report(out, {"timezone": frame.timezone, "notes": notes, **_largest(by_zone, flows, frame)})
    return {"zones": len(by_zone), "flows": len(flows), **figures} | ({} if zones else {"h3": frame.resolution or 0})


def _with_noise(
    dataset: Source, finest: ReleaseDomain, settings: CountsParameters, counting: Progress
) -> tuple[ReleaseDomain, Tables, Metrics]:
    frames = thresholding.frames_for(settings, finest)
    budget = thresholding.budget_for(settings, frames)

    def measure() -> Noisy:
        candidates: list[tuple[Visits, Visits]] = []
        for done, frame in enumerate(frames):
            part = counting.part(done / len(frames), (done + 1) / len(frames))
            candidates.append(visits_in(read_chunks(dataset, progress=part), frame))
        return thresholding.measure(candidates, settings.cap, budget)

    noisy = drawn_once(measure, counting.reporter)
    tables = {name: thresholding.estimates(noisy, name, budget) for name in TABLES}
    figures: Metrics = {"epsilon": settings.spends, "margin": int(tables["zones"]["margin"].to_numpy().max(initial=0))}
    for name in TABLES:
        figures[f"{name}_threshold"] = round(thresholding.threshold(budget, name, noisy[f"{name} cells"].item()), 1)
    return frames[noisy["frame"].item()], tables, figures


def _suppressed(visits: Visits, noun: str, fewest: int) -> pd.DataFrame:
    """The threshold rule and the dominance rule. Without the second, a zone's records can be mostly one resident's."""
    cells = pd.Series(visits.counts.data).groupby(visits.counts.indices)
    table = cells.agg(**{noun: "sum", "people": "size"})
    return table[(table["people"] >= fewest) & (cells.max() <= LARGEST_SHARE * table[noun])]


def _notice(settings: CountsParameters, frame: ReleaseDomain) -> str:
    zones = f"H3 cells of resolution {frame.resolution}" if frame.resolution else "a zone set"
    paragraphs = [
        f"{ZONES_FILE} and {FLOWS_FILE} count people in {zones}, from {frame.first_day} to {frame.last_day} "
        f"({frame.timezone})."
    ]
    if settings.spends:
        paragraphs += [
            f"They have differential privacy. {describe_epsilon(settings.spends)} "
            "The epsilons of several releases about the same people add up.",
            HOW_TO_READ,
            MISSING_ROWS,
        ]
    else:
        paragraphs += [
            SUPPRESSION_WARNING,
            f"A row is left out if it has fewer than {settings.min_people:,} people, or if one person made more than "
            f"half of it. {MOVE}",
        ]
    return "\n\n".join(textwrap.fill(each, 100, break_on_hyphens=False) for each in paragraphs) + "\n"


def _largest(by_zone: pd.DataFrame, flows: pd.DataFrame, frame: ReleaseDomain) -> dict[str, Any]:
    """What the page draws and lists."""
    by_zone, flows = (table.nlargest(ROWS_SHOWN, "people") for table in (by_zone, flows))
    shapes = frame.zones.shapes(sorted({*by_zone["zone"], *flows["origin"], *flows["destination"]}))
    centres = frame.zones.centres(shapes.index).round(6) if len(shapes) else pd.DataFrame()
    return {
        "zones": by_zone.to_dict("records"),
        "flows": flows.to_dict("records"),
        "centres": dict(zip(centres.index, centres.to_numpy().tolist(), strict=True)),
        "outlines": json.loads(simplified_geojson(shapes)),
    }
