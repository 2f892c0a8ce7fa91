"""Finding where a cab's fare ended, from the zones of the fare and of the empty leg after it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from benchmarks.reporting import Finding, data_file
from ml.entropy.chain import Chain
from ml.entropy.data import StateSequences
from ml.entropy.order import Order
from ml.entropy.waypoints import highest_ratios
from ml.traces.geometry import cartesian, distance
from ml.traces.speed import within_speed
from ml.traces.trajectories import positions_within
from ml.traces.zones import Cells

CELLS = Cells(9)
LEAST_CELLS, MOST_CELLS = 5, 40  # of each leg, and of both together
NEAR_METRES = 500
GOING_ON = (0.7, 0.8, 0.85, 0.9, 0.95, 1.0)
RESAMPLES = 2000
# A wild fix, or a silence, would teach the chain a short cut across the city.
TOP_SPEED, GAP_SECONDS = 200, 120
Length = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from states to states


@dataclass(frozen=True)
class Trips:
    """Each is a fare and the empty leg after it, as a stretch of ``states``."""

    states: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    truth: np.ndarray  # the fare's last fix
    cabs: np.ndarray

    def by_ratio(self, order: Order, centres: np.ndarray) -> np.ndarray:
        points, ratios = highest_ratios(order, self.states, self.starts, self.ends)
        return self._is_near(centres[self.states[points]]) & (ratios > 0)  # no guess is a miss

    def by_detour(self, length: Length, centres: np.ndarray) -> np.ndarray:
        sizes = self.ends - self.starts - 1
        trip = np.repeat(np.arange(len(sizes)), sizes)
        places = self.states[self.starts[trip] + 1 + positions_within(sizes)]
        detours = length(self.states[self.starts[trip]], places) + length(places, self.states[self.ends[trip]])
        return self._is_near(centres[places[pd.Series(np.nan_to_num(detours, posinf=0)).groupby(trip).idxmax()]])

    def _is_near(self, guesses: np.ndarray) -> np.ndarray:
        return distance(guesses, self.truth) <= NEAR_METRES


def unbroken_tracks(fixes: pd.DataFrame) -> StateSequences:
    starts = ((fixes["cab"].diff() != 0) | (fixes["timestamp"].diff() > GAP_SECONDS)).to_numpy()
    is_point = starts | (fixes["state"].diff() != 0).to_numpy()
    return StateSequences(fixes["state"].to_numpy()[is_point], np.bincount(np.cumsum(starts)[is_point] - 1))


def joined_trips(fixes: pd.DataFrame) -> Trips:
    def changes(*columns: str) -> np.ndarray:
        return (fixes[list(columns)].diff() != 0).any(axis=1).to_numpy()

    leg, states = np.cumsum(changes("cab", "occupied")) - 1, fixes["state"].to_numpy()
    is_point, is_visit = changes("cab", "occupied", "state"), changes("cab", "state")
    first = np.flatnonzero(changes("cab", "occupied"))
    last, visit, cabs = np.append(first[1:], len(fixes)) - 1, np.cumsum(is_visit) - 1, fixes["cab"].to_numpy()[first]
    is_long = np.bincount(leg[is_point]) >= LEAST_CELLS
    is_fare = fixes["occupied"].to_numpy()[first] == 1
    fares = np.flatnonzero((is_fare & is_long)[:-1] & is_long[1:] & (np.diff(cabs) == 0))
    fares = fares[visit[last[fares + 1]] - visit[first[fares]] < MOST_CELLS]
    truth = cartesian(fixes.iloc[last[fares]])
    return Trips(states[is_visit], visit[first[fares]], visit[last[fares + 1]], truth, cabs[fares])


def read_cabs() -> tuple[pd.DataFrame, np.ndarray]:
    """The fixes in order, and the centre of each state."""
    fixes = pd.read_parquet(data_file("gps/sf-cabs.parquet")).sort_values(["cab_id", "timestamp"], ignore_index=True)
    owned = fixes.assign(person=fixes["cab_id"], trajectory=None, instant=pd.to_datetime(fixes["timestamp"], unit="s"))
    fixes = fixes[within_speed(owned, TOP_SPEED)]
    cells = CELLS.locate(fixes["longitude"], fixes["latitude"])
    fixes = fixes.assign(
        cab=pd.factorize(fixes["cab_id"])[0], state=cells.codes, occupied=fixes["occupied"].astype(int)
    )
    return fixes, cartesian(CELLS.centres(cells.categories))


def lengths(chain: Chain, centres: np.ndarray) -> dict[str, Length]:
    """Two ways to measure a detour."""
    costs = chain.transitions.copy()
    costs.data = 1e-6 - np.log2(costs.data)  # a certain step is still an edge
    likeliest = dijkstra(costs)
    return {
        "in straight lines": lambda sources, targets: distance(centres[sources], centres[targets]),
        "along the likeliest paths": lambda sources, targets: likeliest[sources, targets],
    }


def waypoints() -> Iterator[Finding]:
    fixes, centres = read_cabs()
    is_scored = np.random.default_rng(0).permutation(fixes["cab"].max() + 1)[fixes["cab"]] % 2 == 1
    choosing, counts = joined_trips(fixes[~is_scored]), unbroken_tracks(fixes[~is_scored]).count_steps(len(centres))
    found = {}
    for going_on in GOING_ON:
        found[going_on] = choosing.by_ratio(Order(Chain.fit(counts, going_on)), centres).mean()
        yield Finding(f"on the chain's own cabs and {len(centres):,} cells, g = {going_on}: {found[going_on]:.1%}")
    best = max(found, key=found.__getitem__)

    trips = joined_trips(fixes[is_scored])
    ours = trips.by_ratio(Order(Chain.fit(counts, best)), centres)
    for name, length in lengths(Chain.fit(counts), centres).items():
        theirs = trips.by_detour(length, centres)
        by_cab = pd.Series(ours.astype(int) - theirs).groupby(trips.cabs).agg(["sum", "size"]).to_numpy()
        totals = by_cab[np.random.default_rng(0).integers(len(by_cab), size=(RESAMPLES, len(by_cab)))].sum(axis=1)
        low, high = np.percentile(100 * totals[:, 0] / totals[:, 1], [2.5, 97.5])
        yield Finding(
            f"{len(ours):,} trips of {len(by_cab)} other cabs, g = {best}: {ours.mean():.1%} within {NEAR_METRES} m, "
            f"and the longest detour {name} {theirs.mean():.1%}; difference "
            f"{100 * (ours.mean() - theirs.mean()):+.2f} points ({low:+.2f} to {high:+.2f}); target above 0",
            low > 0,
        )
