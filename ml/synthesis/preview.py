"""What a budget will buy. A preview is free, so it follows from the settings alone and never opens the data set."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h3

from ml.contract import InputError, Metrics, Reporter
from ml.metadata import Metadata, blank_metadata
from ml.outputs import write_report
from ml.synthesis.parameters import CLASSICAL_WARNING, TrainGeneratorParameters
from ml.synthesis.private import thresholding
from ml.synthesis.private.data import build_domain
from ml.synthesis.private.noise import Budget
from ml.synthesis.private.parameters import SUPPRESSION_WARNING, CountsParameters
from ml.synthesis.private.release import SHARES
from ml.synthesis.private.tallies import UNITS
from ml.synthesis.private.train import CLEAR_SCALES
from ml.traces.notices import describe_epsilon
from ml.traces.release_domain import ReleaseDomain

TYPICAL_CAP = 5
FROM_SETTINGS = "This follows from the settings alone. No record was read, and nothing is spent until the job starts."

Report = dict[str, Any]


def preview_counts(
    parameters: CountsParameters, out: Path, reporter: Reporter, *, dataset: object, zones: Path | None = None
) -> Metrics:
    return _write(out, parameters, zones, SUPPRESSION_WARNING, partial(_of_counts, parameters))


def preview_generator(
    parameters: TrainGeneratorParameters, out: Path, reporter: Reporter, *, dataset: object, zones: Path | None = None
) -> Metrics:
    return _write(out, parameters, zones, CLASSICAL_WARNING, partial(_of_generator, parameters))


def _write(
    out: Path,
    settings: CountsParameters | TrainGeneratorParameters,
    zones: Path | None,
    without_noise: str,
    describe: Callable[[ReleaseDomain], Report],
) -> Metrics:
    """The report's words are whole sentences, so that a terminal can print it as it is."""
    epsilon = settings.spends
    report: Report = {"epsilon": epsilon, "guarantee": describe_epsilon(epsilon) if epsilon else without_noise}
    try:
        settings.check({"dataset": Metadata()} | blank_metadata(zones=zones))
        if epsilon:
            frame = build_domain(settings, zones)
            report |= describe(frame) | {"timezone": frame.timezone, "days": frame.n_days, "basis": FROM_SETTINGS}
    except InputError as error:
        report["problem"] = str(error)
    write_report(out, report)
    return {}


def _of_counts(settings: CountsParameters, finest: ReleaseDomain) -> Report:
    frames = thresholding.frames_for(settings, finest)
    budget, cap = thresholding.budget_for(settings, frames), settings.cap or TYPICAL_CAP
    rows = [
        _zoning(frame)
        | {
            "zone_people": round(thresholding.threshold(budget, "zones", len(frame.zone_ids))),
            "flow_people": round(thresholding.threshold(budget, "flows", _typical_flows(len(frame.zone_ids)))),
        }
        for frame in frames
    ]
    zone, flow = (
        thresholding.ONE_TAIL * (cap + 1) * budget.scales[f"{table} people"] / UNITS for table in ("zones", "flows")
    )
    return {
        "finding": f"To be published, a flow needs about {rows[-1]['flow_people']:,} people and a zone "
        f"{rows[-1]['zone_people']:,} at the very least, and usually several times as many.",
        "zonings": rows,
        "explanation": "Each person has one vote in each file, shared among the zones or the flows that they used. So "
        "where people use four each, it takes four times as many. "
        + "A part of epsilon picks the resolution at which most flows are published. "
        * (len(rows) > 1)
        + f"With a cap of {cap:,} rows a person, noise moves a zone by up to {zone:,.0f} people and a flow by "
        f"{flow:,.0f}, 95% of the time. The intervals are wider, as they also hold what the cap takes away.",
    }


def _of_generator(settings: TrainGeneratorParameters, frame: ReleaseDomain) -> Report:
    scales = Budget(settings.spends, SHARES).scales
    zone, flow = (round(CLEAR_SCALES * scales[table] / UNITS) for table in ("zones", "moves"))
    return {
        "finding": f"To show in the copy, a flow needs about {flow:,} people and a zone {zone:,} at the very least, "
        "and usually several times as many.",
        "zonings": [_zoning(frame) | {"zone_people": zone, "flow_people": flow}],
        "explanation": f"Someone counts in full only if they have {settings.cap:,} records or moves, and all of them "
        "there. Smaller zones are left out, and smaller flows are guessed from distances. "
        + f"The model leaves out {settings.control_share:.0%} of the people, as a control."
        * bool(settings.control_share),
    }


def _zoning(frame: ReleaseDomain) -> Report:
    square_km = frame.resolution and h3.average_hexagon_area(frame.resolution)
    return {"h3": frame.resolution, "square_km": square_km, "zones": len(frame.zone_ids)}


def _typical_flows(zones: int) -> int:
    return min(zones * (zones - 1), thresholding.TYPICAL_FLOWS)
