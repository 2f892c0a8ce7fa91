"""The entropy job: cut, fit the chain, and score every trajectory."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ml.contract import InputError, Metrics, Reporter
from ml.entropy import people, revealing, waypoints
from ml.entropy.chain import Chain
from ml.entropy.cutting import States, cut_into_routes
from ml.entropy.fitting import Legs, fit_going_on
from ml.entropy.inverse import keeps, pinning, withholding
from ml.entropy.order import Order
from ml.entropy.parameters import DEFAULT_H3, EntropyParameters
from ml.entropy.result import Result
from ml.entropy.routes import Journeys, Routes
from ml.entropy.scoring import Scores, score
from ml.entropy.stored import CHAIN_FILE, OUTLINES_FILE, StoredChain
from ml.entropy.sums import Tabled, transient
from ml.entropy.tables import listed, write_table, write_with_headers
from ml.outputs import write_report
from ml.progress import Progress
from ml.traces.records import read_chunks
from ml.traces.zones.locating import Cells, Zones
from ml.traces.zones.outlines import light_geojson


def entropy(
    parameters: EntropyParameters,
    out: Path,
    reporter: Reporter,
    *,
    dataset: Path,
    zones: Path | None = None,
    population: Path | None = None,
    checkins: Path | None = None,
) -> Metrics:
    parameters.check([name for name, given in {"zones": zones, "checkins": checkins}.items() if given])
    progress = Progress(reporter)
    progress.part(0, 0.15, "Cutting trajectories")
    states = States(Zones.read(zones) if zones else Cells(parameters.h3 or DEFAULT_H3))
    journeys = cut_into_routes(read_chunks(dataset), states, parameters)
    if journeys.outside == journeys.records:
        raise InputError("No record lies in a zone of this zone set. Choose one that covers the data, or H3 cells.")
    if not len((routes := journeys.routes).states):
        raise InputError("There is no trajectory, because every record in a zone is part of a stay.")
    seen = cut_into_routes(read_chunks(population), states, parameters) if population else journeys
    if population and not (seen.routes.lengths > 1).any():
        raise InputError("No trajectory of the population changes zone, so it teaches no chain. Choose another.")
    if checkins:
        is_revealed, *matched = revealing.by_checkins(journeys, read_chunks(checkins), states, parameters.match_minutes)
    else:
        is_revealed, matched = revealing.by_rule(journeys, parameters), []

    progress.part(0.15, 0.2, "Fitting the chain")
    counts = seen.routes.count_steps(len(states.ids))
    chain, fit = _fit(counts, seen, parameters)
    reporter.log(f"The chain has {chain.states:,} states, and a trip goes on with probability {fit['going_on']}.")
    order = Order(chain, Tabled(*transient(chain), progress.part(0.2, 0.4, "Summing over all paths")))
    scores = score(order, routes, is_revealed, parameters.attacker, progress.part(0.4, 0.7, "Scoring"))
    scored = np.flatnonzero(scores.table["reason"] == "")
    levels = waypoints.levels(order, routes, scored, progress.part(0.7, 0.85, "Finding waypoints"))

    centres = states.zones.centres(states.ids)
    with (out / CHAIN_FILE).open("wb") as file:
        returns = order.sums.at(np.arange(chain.states), np.arange(chain.states))
        StoredChain(states.ids.to_numpy(), centres.to_numpy(), counts, fit["going_on"], returns).write(file)
    (out / OUTLINES_FILE).write_text(light_geojson(states.zones.shapes(states.ids)))
    del order  # its tables are most of the job's memory

    result = Result(journeys, scores, levels, parameters.threshold, centres)
    table = result.trajectories(counts)
    plans = pd.DataFrame(index=table.index)
    if parameters.attacker == "steps":
        plans = _plans(chain, routes, scores, parameters.keep_bits, progress.part(0.85, 0.9, "Choosing points"))
    progress.part(0.9, 1, "Measuring people")
    persons = _people(table, journeys, parameters.seed)
    result.write(out, table, plans)
    write_with_headers(out / "people.csv", persons)
    write_table(out, "people", persons)

    report = result.report(table, plans, persons) | {"chain": fit, "checkins": matched}
    write_report(out, report)
    return _metrics(report)


def _fit(counts: sparse.csr_array, seen: Journeys, parameters: EntropyParameters) -> tuple[Chain, dict[str, Any]]:
    legs, going_on = Legs.sample(seen.routes, parameters.seed), 1.0
    if has_trips := parameters.chain == "trips" and counts.nnz > 0:
        going_on = parameters.going_on or fit_going_on(counts, legs)
    chain = Chain.fitted(counts, going_on)
    return chain, {
        "going_on": going_on,
        "states": chain.states,
        "trajectories": int((seen.routes.lengths > 1).sum()),
        "steps": int(counts.sum()),
        "distinct_steps": counts.nnz,
        "lone_steps": int((counts.data == 1).sum()),
        "too_fast": seen.too_fast,
        "legs": len(legs.steps),
        "real_steps": legs.steps.mean() if has_trips else None,
        "expected_steps": legs.expected_steps(chain) if has_trips else None,
    }


def _plans(chain: Chain, routes: Routes, scores: Scores, bits: float, progress: Progress) -> pd.DataFrame:
    """The inverse problem. A count is missing where there is no such choice."""
    is_needed, can_be_pinned = pinning(chain, routes, progress)
    left = scores.table["conditional_bits"].to_numpy()
    is_enough = keeps(left, bits)
    plans = withholding(chain, routes, scores.is_revealed, np.flatnonzero(~is_enough & ~np.isnan(left)), bits)
    is_withheld = np.zeros(len(routes.states), bool)
    for points in plans.values():
        is_withheld[points] = True

    def counted(is_chosen: np.ndarray, is_possible: Any) -> pd.Series:
        return pd.Series(routes.total(np.flatnonzero(is_chosen)), dtype="Int32").where(is_possible)

    return pd.DataFrame(
        {
            "points_to_pin": counted(is_needed, can_be_pinned),
            "pin": listed(routes, is_needed),
            "points_to_withhold": counted(is_withheld, is_enough | scores.table.index.isin(plans)),
            "withhold": listed(routes, is_withheld),
        }
    )


def _people(table: pd.DataFrame, journeys: Journeys, seed: int) -> pd.DataFrame:
    groups = table.groupby("person")
    measures = people.measures(journeys.sightings, seed)
    means = groups[["entropy_bits", "conditional_bits", "given_away_bits"]].mean().reindex(measures.index)
    means.insert(0, "scored", groups["ratio"].count().reindex(measures.index, fill_value=0))
    return means.join(measures).rename_axis("person").reset_index()


def _metrics(report: dict[str, Any]) -> Metrics:
    metrics = {name: report[name] for name in ("trajectories", "changing_zone", "scored")}
    metrics |= {name: report["chain"][name] for name in ("states", "going_on")}
    return metrics | {f"median_{name}": figure["median"] for name, figure in report["figures"].items() if figure}
