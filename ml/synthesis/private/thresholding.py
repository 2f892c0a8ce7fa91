"""Chooses the resolution and the rows of a release of counts, and counts their people. Epsilon pays for each step."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ml.synthesis.private.data import coarsen_domain
from ml.synthesis.private.noise import Budget, Noisy
from ml.synthesis.private.parameters import CountsParameters
from ml.synthesis.private.release import LINKED_ZONES
from ml.synthesis.private.tallies import UNITS
from ml.synthesis.private.visits import Visits
from ml.traces.release_domain import ReleaseDomain

SHARES = {
    "resolution": 0.06,
    "zones rows": 0.14,
    "zones cap": 0.02,
    "zones people": 0.13,
    "flows rows": 0.33,
    "flows cap": 0.02,
    "flows people": 0.30,
}
COARSEST_H3 = 5  # the centres of coarser cells are so far apart that trajectories would be cut between them
FEWEST_PEOPLE = 3
FALSE_ROW_RISK = 0.01  # that a file has any row of fewer people
TYPICAL_FLOWS = 20 * 19  # candidates, where their number is not known yet
# In scales of the noise: what one Laplace variable passes 2.5% of the time, and what the sum of two does.
ONE_TAIL, SUM_TAIL = float(np.log(20)), 4.114


def frames_for(settings: CountsParameters, frame: ReleaseDomain) -> list[ReleaseDomain]:
    """Those to choose among, the finest first."""
    if settings.h3 or frame.resolution is None:
        return [frame]
    return [frame, *(coarsen_domain(frame, each) for each in range(frame.resolution - 1, COARSEST_H3 - 1, -1))]


def budget_for(settings: CountsParameters, frames: Sequence[ReleaseDomain]) -> Budget:
    """A choice that the settings make leaves its share to the rest."""
    made = {"resolution": len(frames) == 1, "zones cap": settings.cap, "flows cap": settings.cap}
    shares = {name: share for name, share in SHARES.items() if not made.get(name)}
    return Budget(settings.spends, {name: share / sum(shares.values()) for name, share in shares.items()})


def threshold(budget: Budget, table: str, cells: int) -> float:
    """In people. A cell of too few passes with probability exp(-t / scale) / 2, and Bonferroni adds that up."""
    scale = budget.scales[f"{table} rows"] / UNITS
    return float(FEWEST_PEOPLE - 1 + scale * np.log(max(cells, 1) / FALSE_ROW_RISK / 2))


def measure(candidates: Sequence[tuple[Visits, Visits]], cap: int | None, budget: Budget) -> Noisy:
    """From the visits to zones and along flows in each of the frames."""
    chosen = 0
    if len(candidates) > 1:
        chosen = budget.noisy_max("resolution", resolution_scores((flows for _, flows in candidates), budget))
    zones, flows = candidates[chosen]
    size = zones.counts.shape[1]
    noisy = _measure_table("zones", zones, np.arange(size), cap, budget)
    busiest = np.sort(noisy["zones rows"][np.argsort(-noisy["zones votes"], kind="stable")[:LINKED_ZONES]])
    pairs = np.add.outer(busiest * size, busiest)[~np.eye(len(busiest), dtype=bool)]
    return noisy | _measure_table("flows", flows, pairs, cap, budget) | {"frame": np.array([chosen])}


def resolution_scores(candidates: Iterable[Visits], budget: Budget) -> np.ndarray:
    """About how many flows would clear the threshold, times the threshold.

    A flow's votes count from half the threshold up to one and a half. Those above count a tenth, so that a few large
    flows are not lost in the noise. A score thus rises by no more than the votes do. Each coarser resolution starts
    half a scale of the noise ahead, which helps the zones where no flow clears at any.
    """
    level, scores = round(UNITS * threshold(budget, "flows", TYPICAL_FLOWS)), []
    for flows in candidates:
        over = np.maximum(flows.among(np.unique(flows.counts.indices)).votes() - level // 2, 0)
        scores.append(np.minimum(over, level).sum() + np.maximum(over - level, 0).sum() // 10)
    return np.array(scores) + np.arange(len(scores)) * round(budget.scales["resolution"] / 2)


def cap_scores(visits: Visits, caps: np.ndarray, scale: float) -> np.ndarray:
    """Minus the width of the intervals that each cap would give."""
    rows = visits.counts.shape[1]
    margins = [round(sum(_margins(cap, rows)) * scale) for cap in caps]
    return -(np.array([visits.shortfall(cap) for cap in caps]) + margins)


def sensitivity(cap: int, rows: int) -> int:
    """In people, of the capped counts and the shortfall together."""
    return min(cap + 1, rows)


def _margins(cap: int, rows: int) -> tuple[float, float]:
    """Below and above, in scales of one person's noise. Above, the shortfall's noise adds to the count's."""
    return ONE_TAIL * sensitivity(cap, rows), (SUM_TAIL if cap < rows else ONE_TAIL) * sensitivity(cap, rows)


def _measure_table(table: str, visits: Visits, cells: np.ndarray, cap: int | None, budget: Budget) -> Noisy:
    """The rows that pass are counted with fresh noise. The noise that lifted them over would bias them upwards."""
    votes, level = budget.noisy(f"{table} rows", visits.among(cells).votes()), threshold(budget, table, len(cells))
    passed = votes > level * UNITS
    visits, rows = visits.among(cells[passed]), max(int(passed.sum()), 1)
    if cap is None:
        caps = np.unique(np.geomspace(1, rows, 25).round().astype(int))
        cap = caps[budget.noisy_max(f"{table} cap", cap_scores(visits, caps, budget.scales[f"{table} people"]))]
    counts = budget.noisy(
        f"{table} people", np.append(visits.capped(cap), visits.shortfall(cap)), sensitivity(cap, rows)
    )
    found = {"rows": cells[passed], "votes": votes[passed], "people": counts, "cap": [cap], "cells": [len(cells)]}
    return {f"{table} {name}": np.array(values, np.int64) for name, values in found.items()}


def estimates(noisy: Noisy, table: str, budget: Budget) -> pd.DataFrame:
    """By cell, the most people first: their number and its 95% interval. This reads only what has noise."""
    cap, cells = noisy[f"{table} cap"].item(), noisy[f"{table} rows"]
    capped, shortfall = np.split(noisy[f"{table} people"] / UNITS, [-1])
    shortfall = np.maximum(shortfall, 0) * (cap < len(cells))
    below, above = np.multiply(_margins(cap, len(cells)), budget.scales[f"{table} people"] / UNITS)
    low = np.maximum(np.floor(capped - below), FEWEST_PEOPLE)
    # Capped people are in many rows, so the largest gets the whole shortfall back, and the others in proportion.
    people = capped + shortfall * capped / capped.max(initial=1)
    # A row has more people than votes, which mends an estimate that the noise has pulled far down.
    fewest = (noisy[f"{table} votes"] - ONE_TAIL * budget.scales[f"{table} rows"]) / UNITS
    people = np.maximum.reduce([people, fewest, low]).round()
    high = np.maximum(np.ceil(capped + shortfall + above), people + np.ceil(below))
    columns = {
        "people": people,
        "people_low": low,
        "people_high": high,
        "margin": np.maximum(people - low, high - people),
    }
    return pd.DataFrame(columns, cells).astype(int).sort_values("people", ascending=False, kind="stable")
