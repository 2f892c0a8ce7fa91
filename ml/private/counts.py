"""The entry point that exports counts by zone and flows between zones, with noise or without the small cells."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ml.contract import Metrics, Reporter
from ml.outputs import write_download, write_report
from ml.private.frame import Frame
from ml.private.noise import Budget, Noisy, drawn_once
from ml.private.parameters import CountsParameters
from ml.private.release import LINKED_ZONES
from ml.private.tallies import MOVE, UNITS, steps_of, tally
from ml.sources import Source, chunks_of
from ml.traces.records import Traces

ZONES_FILE, FLOWS_FILE = "zone-counts.csv", "flows.csv"
SHARES = {"zones": 0.5, "moves": 0.5}


def export_counts(
    parameters: CountsParameters, out: Path, reporter: Reporter, *, dataset: Source, zones: Path | None = None
) -> Metrics:
    reporter.progress(0, "Counting")
    frame, chunks, figures = Frame.of(parameters, zones), chunks_of(dataset), {}
    if parameters.spends:
        visits, flows = _with_noise(chunks, frame, parameters, reporter)
        figures = {"epsilon": parameters.spends, "margin": visits["margin"].iloc[0]}
    else:
        visits, flows = _suppressed(chunks, frame, parameters.min_people)
    visits = visits.join(frame.centres.round(6), on="zone").assign(zone=frame.ids[visits["zone"]])
    flows = flows.assign(**{end: frame.ids[flows[end]] for end in ("origin", "destination")})
    write_download(out / ZONES_FILE, visits)
    write_download(out / FLOWS_FILE, flows)
    write_report(out, {})
    return {"zones": len(visits), "flows": len(flows), **figures}


def _with_noise(
    chunks: Iterable[Traces], frame: Frame, settings: CountsParameters, reporter: Reporter
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Negative counts stay, so that a sum of many is still unbiased."""
    budget = Budget(settings.spends, SHARES)

    def measure() -> Noisy:
        exact = tally(chunks, frame, settings.cap)
        visits = budget.noisy("zones", exact["zones"].toarray()[0])
        busiest = np.sort(np.argsort(-visits, kind="stable")[:LINKED_ZONES])
        moves = budget.noisy("moves", exact["moves"][busiest][:, busiest].toarray())
        return {"zones": visits, "busiest": busiest, "moves": moves}

    noisy, unit = drawn_once(measure, reporter), settings.cap / UNITS
    origin, destination = np.nonzero(~np.eye(len(noisy["busiest"]), dtype=bool))
    visits = {"zone": np.arange(len(frame.ids)), "capped_records": unit * noisy["zones"]}
    flows = {
        "origin": noisy["busiest"][origin],
        "destination": noisy["busiest"][destination],
        "capped_moves": unit * noisy["moves"][origin, destination],
    }
    margins = {name: unit * scale * np.log(20) for name, scale in budget.scales.items()}  # 95% of Laplace noise
    return (
        pd.DataFrame(visits).assign(margin=margins["zones"]).round(1),
        pd.DataFrame(flows).assign(margin=margins["moves"]).round(1),
    )


def _suppressed(chunks: Iterable[Traces], frame: Frame, fewest: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    visits = [pd.DataFrame(columns=["zone", "records", "people"], dtype=int)]
    flows = [pd.DataFrame(columns=["origin", "destination", "moves", "people"], dtype=int)]
    for steps in steps_of(chunks, frame):
        moves = steps[steps["step"] == MOVE].rename(columns={"zone": "origin", "onward": "destination"})
        visits.append(steps.groupby("zone")["person"].agg(records="size", people="nunique").reset_index())
        flows.append(
            moves.groupby(["origin", "destination"])["person"].agg(moves="size", people="nunique").reset_index()
        )

    def total(parts: list[pd.DataFrame], *keys: str) -> pd.DataFrame:
        table = pd.concat(parts).groupby(list(keys), as_index=False).sum()
        return table[table["people"] >= fewest]

    return total(visits, "zone"), total(flows, "origin", "destination")
