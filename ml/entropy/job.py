"""The entropy job: clean and cut, fit the chains, and score every trajectory."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ml.contract import InputError, Metrics, Reporter
from ml.entropy import people, revealing, waypoints
from ml.entropy.chain import Chain
from ml.entropy.config import DEFAULT_H3, EntropyParameters
from ml.entropy.cross_validation import score_folds
from ml.entropy.cutting import States
from ml.entropy.fitting import Legs, fit_going_on
from ml.entropy.folds import Folds
from ml.entropy.order import Order
from ml.entropy.reading import kept_chunks, read_journeys
from ml.entropy.result import Result
from ml.entropy.routes import Journeys
from ml.entropy.stored import CHAIN_FILE, OUTLINES_FILE, StoredChain
from ml.entropy.sums import Tabled, transient
from ml.entropy.tables import write_table, write_with_headers
from ml.metadata import blank_metadata
from ml.outputs import write_report
from ml.progress import Progress
from ml.traces.records import read_metadata
from ml.traces.zones import Cells, Zones, simplified_geojson

STEPS_LIKE_FITTING = 100_000  # scoring about so many takes as long as fitting the chain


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
    datasets = {"dataset": dataset, "population": population, "checkins": checkins}
    parameters.check(
        {name: read_metadata(given) for name, given in datasets.items() if given} | blank_metadata(zones=zones)
    )
    progress = Progress(reporter)
    cutting = progress.part(0, 0.06, "Cutting trajectories")
    has_others = bool(population or checkins)
    states = States(Zones.read(zones) if zones else Cells(parameters.h3 or DEFAULT_H3))
    journeys, cleaning = read_journeys(dataset, states, parameters, cutting.part(0, 0.5 if has_others else 1))
    if journeys.outside + journeys.wild == journeys.records:
        raise InputError("No record lies in a zone of this zone set. Choose one that covers the data, or H3 cells.")
    if not len((routes := journeys.routes).states):
        raise InputError("There is no trajectory, because every record in a zone is part of a stay.")
    seen, population_cleaning = journeys, None
    if population and population != dataset:
        seen, population_cleaning = read_journeys(population, states, parameters, cutting.part(0.5, 0.9))
        if not (seen.routes.lengths > 1).any():
            raise InputError("No trajectory of the population changes zone, so it teaches no chain. Choose another.")
    if checkins:
        posts = kept_chunks(checkins, parameters, cutting.part(0.9, 1))
        is_revealed, *matched = revealing.by_checkins(journeys, posts, states, parameters.match_minutes)
    else:
        is_revealed, matched = revealing.by_rule(journeys, parameters), []

    # Fitting takes a sample of the trajectories, and scoring takes them all.
    fitted = 0.06 + 0.7 / (1 + (len(routes.states) / STEPS_LIKE_FITTING) ** 2)
    fitting = progress.part(0.06, fitted, "Fitting the chain")
    folds = Folds.assign(journeys, seen, len(states.ids), parameters)
    chain, fit = _fit(folds.steps.total(), seen, parameters, fitting)
    rest = progress.part(fitted, 1, "Summing over all paths")
    reporter.log(f"The chain has {chain.states:,} states, and a trip goes on with probability {fit['going_on']}.")
    # Waypoints describe a trajectory and attack nobody, so the one chain of all steps serves for them.
    order = Order(chain, Tabled(*transient(chain), rest.part(0, 0.09)))
    moving = np.flatnonzero(routes.lengths > 1)
    levels = waypoints.levels(order, routes, moving, rest.part(0.09, 0.13, "Finding waypoints"))

    centres = states.zones.centres(states.ids)
    returns = order.sums.at(np.arange(chain.states), np.arange(chain.states))
    is_smoothed = parameters.fit_on == "others" or seen is not journeys  # else the chain has seen every step
    stored = StoredChain(states.ids.to_numpy(), centres.to_numpy(), folds.steps, is_smoothed, fit["going_on"], returns)
    with (out / CHAIN_FILE).open("wb") as file:
        stored.write(file)
    (out / OUTLINES_FILE).write_text(simplified_geojson(states.zones.shapes(states.ids)))
    tabled = order if parameters.attacker == "order" and not is_smoothed else None
    del order  # its tables are most of the job's memory
    scores, plans = score_folds(
        stored, tabled, folds, routes, is_revealed, parameters, rest.part(0.13, 0.88, "Scoring")
    )
    del tabled

    levels[(scores.table["reason"] != "").to_numpy()[routes.owner]] = 0
    result = Result(journeys, scores, levels, parameters.threshold, centres)
    table = result.trajectories(folds)
    persons = _people(table, journeys, parameters.seed, rest.part(0.88, 0.94, "Measuring people"))
    result.write(out, table, plans, rest.part(0.94, 0.99, "Writing the results"))
    write_with_headers(out / "people.csv", persons)
    write_table(out, "people", persons)

    fit |= {"held_out": folds.held_out, "folds": folds.count, "is_smoothed": is_smoothed}
    report = result.report(table, plans, persons) | {"chain": fit, "checkins": matched}
    report |= {"cleaning": cleaning, "population_cleaning": population_cleaning}
    report["alone_is_surprisal"] = parameters.attacker == "steps"
    write_report(out, report)
    return _metrics(report)


def _fit(
    counts: sparse.csr_array, seen: Journeys, parameters: EntropyParameters, progress: Progress
) -> tuple[Chain, dict[str, Any]]:
    legs, going_on = Legs.sample(seen.routes, parameters.seed), 1.0
    if has_trips := parameters.chain == "trips" and counts.nnz > 0:
        going_on = parameters.going_on or fit_going_on(counts, legs, progress.part(0, 0.87))
    chain = Chain.fitted(counts, going_on)
    return chain, {
        "going_on": going_on,
        "states": chain.states,
        "trajectories": int((seen.routes.lengths > 1).sum()),
        "steps": int(counts.sum()),
        "distinct_steps": counts.nnz,
        "lone_steps": int((counts.data == 1).sum()),
        "legs": len(legs.steps),
        "real_steps": legs.steps.mean() if has_trips else None,
        "expected_steps": legs.expected_steps(chain, progress.part(0.87, 1)) if has_trips else None,
    }


def _people(table: pd.DataFrame, journeys: Journeys, seed: int, progress: Progress) -> pd.DataFrame:
    groups = table.groupby("person")
    measures = people.measures(journeys.sightings, seed, progress)
    means = groups[["entropy_bits", "conditional_bits", "given_away_bits"]].mean().reindex(measures.index)
    means.insert(0, "scored", groups["ratio"].count().reindex(measures.index, fill_value=0))
    return means.join(measures).rename_axis("person").reset_index()


def _metrics(report: dict[str, Any]) -> Metrics:
    metrics = {name: report[name] for name in ("trajectories", "changing_zone", "scored")}
    metrics |= {name: report["chain"][name] for name in ("states", "going_on", "folds")}
    metrics |= {"records_dropped": report["cleaning"]["wild"], "silences_cut": report["cleaning"]["cuts"]}
    if report["revealing"]:
        metrics["negative_share"] = report["rose"] / report["revealing"]
        metrics["revealing_median_given_away_bits"] = report["revealing_figures"]["given_away_bits"]["median"]
    return metrics | {f"median_{name}": figure["median"] for name, figure in report["figures"].items() if figure}
