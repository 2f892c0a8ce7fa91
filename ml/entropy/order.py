"""The attacker who knows the order of the revealed places: Kafsi, Grossglauser and Thiran (2013), "The entropy of
conditional Markov trajectories".

A segment is the set of paths from a source that end on first reaching a target, and do not meet the trajectory's
destination on the way. A trajectory's entropy is the sum of its segments'.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from ml.entropy.chain import Chain
from ml.entropy.paths import NO_BITS, Paths, entropy
from ml.entropy.sums import Solved, Sums, Tabled, transient

BATCH = 20_000  # segments; their arrays stay in the processor's cache
RELATIVE_ERROR = 1e-10
Between = Callable[[str, str], Paths]  # by the names of two places


class Heading:
    """The chain on its way to one destination, solved directly, so that nothing cancels."""

    def __init__(self, chain: Chain, destination: int) -> None:
        # The destination keeps its steps in, and a copy of it, the last state, takes its steps out.
        self.destination, self.copy = destination, chain.states
        states = np.append(np.arange(chain.states), destination)
        reaching = chain.reaching(destination)
        rows = sparse.diags_array(np.append(reaching & (states[:-1] != destination), True), dtype=float)
        columns = sparse.diags_array(reaching, shape=(chain.states, chain.states + 1), dtype=float)
        self.sums = Solved(*(rows @ part[states] @ columns for part in (chain.steps, chain.surprises)))

    def segments(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        arrivals = Paths.solved(self.sums.at(np.where(sources == self.destination, self.copy, sources), targets))
        return entropy(*(arrivals * Paths.solved(self.sums.at(targets, targets)).undone()).sums)

    def segment(self, source: int, target: int) -> tuple[float, np.ndarray]:
        """Its entropy, and how often a path of it is expected in each state, between its ends."""
        source = self.copy if source == self.destination else source
        towards = self.sums.towards(np.array([target]))[..., 0]
        first = Paths.solved(towards) * Paths.solved(towards[:, [target]]).undone()
        bits = float(entropy(*first.sums[:, source]))
        if np.isnan(bits):
            return bits, np.zeros(self.copy)
        weights = first.sums[0]
        from_source, from_target = self.sums.weights_from(np.array([source, target])).T
        visits = (from_source - weights[source] * from_target) * weights / weights[source]
        visits[target] = 0
        return bits, np.maximum(visits[:-1], 0)


class Order:
    """Constant time a segment, once the sums are tabled."""

    def __init__(self, chain: Chain, sums: Sums | None = None) -> None:
        """``sums`` are those of ``transient(chain)``."""
        self.chain, self.sums = chain, sums or Tabled(*transient(chain))

    def trajectory(self, source: int, via: Sequence[int], destination: int) -> float:
        """The entropy of the paths that pass ``via`` in order before they first reach the destination; NaN if none."""
        if destination in via:
            return np.nan
        places = np.array([source, *via, destination])
        return float(self.segments(places[:-1], places[1:], np.full(len(via) + 1, destination)).sum())

    def segments(self, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Bits for each; NaN where there is no such path, or none on from the target to the destination."""
        bits, error = self.estimates(sources, targets, destinations)
        is_doubtful = error > np.fmax(RELATIVE_ERROR * bits, NO_BITS / 2)
        for destination in np.unique(destinations[is_doubtful]):
            redone = np.flatnonzero(is_doubtful & (destinations == destination))
            bits[redone] = Heading(self.chain, int(destination)).segments(sources[redone], targets[redone])
        return bits

    def estimates(self, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """The closed form alone, as [bits and a bound on their error, segments]."""
        estimates = np.empty((2, len(sources)))
        with np.errstate(all="ignore"):
            for start in range(0, len(sources), BATCH):
                rows = slice(start, start + BATCH)
                estimates[:, rows] = self._closed_form(sources[rows], targets[rows], destinations[rows])
        return estimates

    def _closed_form(
        self, sources: np.ndarray, targets: np.ndarray, destinations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        places = {"source": sources, "target": targets, "destination": destinations}

        @lru_cache
        def every(start: str, end: str) -> Paths:
            return Paths.solved(self.sums.at(places[start], places[end]))

        def stopping(paths: Between, stop: str, applies: np.ndarray) -> Between:
            """The paths that do not go on from a place, once they have reached it."""
            undone = paths(stop, stop).scaled(applies).undone()

            @lru_cache
            def arriving(start: str) -> Paths:
                return paths(start, stop) * undone

            @lru_cache
            def stopped(start: str, end: str) -> Paths:
                if end == stop:
                    return arriving(start)
                arrivals, is_stop = arriving(start), places[end] == places[stop]
                others = paths(start, end) - (arrivals * paths(stop, end)).scaled(applies)
                # Paths that end at the stop are known without a subtraction.
                return others.scaled(~is_stop) + arrivals.scaled(is_stop)

            return stopped

        def restoring(paths: Between, hub: str, hubs: np.ndarray) -> Between:
            """Each departure from the hub, which ``transient`` halved, counts twice."""
            if (hubs < 0).all():
                return paths
            has_hub = (hubs >= 0) & (hubs != targets) & (hubs != destinations)
            places[hub] = np.where(has_hub, hubs, destinations)

            @lru_cache
            def restored(start: str, end: str) -> Paths:
                found = paths(start, end)
                if has_hub.any():
                    loops = paths(hub, hub).scaled(has_hub).repeated()
                    found += (paths(start, hub) * loops * paths(hub, end)).scaled(has_hub)
                return found.scaled(1 + (places[start] == hubs))

            return restored

        paths, target = stopping(every, "destination", np.array(True)), "destination"
        if (is_on_the_way := targets != destinations).any():
            paths, target = stopping(paths, "target", is_on_the_way), "target"
        # The hubs come last, since their sums are huge and a later subtraction would cancel.
        own_hubs, island_hubs = self.chain.hubs[:, destinations]
        first = restoring(restoring(paths, "own hub", own_hubs), "island hub", island_hubs)("source", target)
        goes_on = ~is_on_the_way | (every(target, "destination").sums[0] > 0)
        is_possible = goes_on & (every("source", target).sums[0] > 0)
        bits = np.where(is_possible, entropy(*first.sums), np.nan)
        return bits, np.where(is_possible, np.where(np.isnan(bits), np.inf, first.error()), 0)
