"""Questions about one trajectory, answered from the stored chain while someone waits."""

from functools import cached_property, lru_cache

import numpy as np

from ml.contract import InputError
from ml.entropy.bridges import Bridge, bridges
from ml.entropy.config import Attacker
from ml.entropy.inverse import MOST_WITHHELD, pinning, withholding
from ml.entropy.order import Heading, Order
from ml.entropy.paths import NO_BITS, ratio
from ml.entropy.routes import Routes
from ml.entropy.scoring import NO_CHAIN, NO_PATH, NO_PATH_THROUGH, always_known
from ml.entropy.stored import StoredChain
from ml.entropy.sums import Solved, transient

MOST_BRIDGE_CELLS = 10_000_000  # steps times states; about 60 bytes each
SEGMENT_CELLS = 20_000_000  # kept of earlier answers, so that a click computes only the segments that it changes
MOST_PLACES = 200  # whose ratio by order is solved for, where the job left no sums for the chain


class Inspector:
    def __init__(self, stored: StoredChain, fold: int) -> None:
        self.stored, self.chain, self.counts = stored, stored.chain(fold), stored.steps.without(fold)
        self._heading = lru_cache(2)(lambda destination: Heading(self.chain.expanded, destination))
        self._segment = lru_cache(SEGMENT_CELLS // self.chain.states)(self._compute_segment)
        self._bridge_bits = lru_cache(lambda *bridge: float(bridges(self.chain, *np.array(bridge)[:, None])[0]))

    @cached_property
    def _order(self) -> Order:
        chain = self.chain.expanded
        return Order(chain, Solved(*transient(chain), None if self.stored.is_smoothed else self.stored.returns))

    def belief(
        self, states: np.ndarray, is_revealed: np.ndarray, attacker: Attacker
    ) -> tuple[float, float, np.ndarray]:
        """The entropy, the conditional entropy, and the expected visits to each state, known points included."""
        is_known = always_known(_route(states), attacker)
        if attacker == "steps":  # without the visits, which a long trajectory has no room for
            whole = self._bridge_bits(int(states[0]), int(states[-1]), len(states) - 1)
        else:
            whole = sum(bits for bits, _ in self._segments(states, is_known, attacker))
        segments = self._segments(states, is_known | is_revealed, attacker)
        conditional = sum(bits for bits, _ in segments)
        if np.isnan(whole + conditional):
            raise InputError(NO_CHAIN if not self.counts.nnz else NO_PATH if np.isnan(whole) else NO_PATH_THROUGH)
        visits = np.bincount(states[is_known | is_revealed], minlength=self.chain.states).astype(float)
        for _, between in segments:
            visits += between
        return whole, whole if abs(whole - conditional) < NO_BITS else conditional, visits

    def ratios(self, states: np.ndarray, attacker: Attacker) -> np.ndarray:
        """The ratio if a state alone were revealed, for the first attacker before the first arrival; NaN if no path."""
        segments = self._segments(states, always_known(_route(states), attacker), attacker)
        legs, source, destination = [bits for bits, _ in segments], int(states[0]), int(states[-1])
        if attacker == "steps":
            given = self._bridge(source, destination, len(states) - 1).given_each_state()
        else:
            places, given = np.arange(self.chain.states), np.full(self.chain.states, np.nan)
            if self.stored.is_smoothed:
                places = np.union1d(np.argsort(-segments[0][1])[:MOST_PLACES], states[:MOST_PLACES])
            sources, destinations = np.full_like(places, source), np.full_like(places, destination)
            given[places] = self._order.segments(sources, places, destinations)
            given[places] += self._order.segments(places, destinations, destinations)
            given[destination] = np.nan
        return ratio(given + sum(legs[1:]), np.array(sum(legs)))

    def pin(self, states: np.ndarray) -> np.ndarray:
        is_needed, (is_possible,) = pinning(self.chain, _route(states))
        if not is_possible:
            raise InputError("No points can pin it down, because it takes a step that the chain has never seen.")
        return is_needed

    def keep(self, states: np.ndarray, is_revealed: np.ndarray, bits: float) -> np.ndarray:
        """What stays revealed once the fewest are withheld."""
        plans = withholding(self.chain, _route(states), is_revealed, np.array([0]), bits)
        if not plans:
            many = "" if is_revealed.sum() <= MOST_WITHHELD else f" up to {MOST_WITHHELD} of"
            raise InputError(f"No way of withholding{many} the revealed points keeps {bits:g} bits.")
        return is_revealed & ~np.isin(np.arange(len(states)), plans[0])

    def _segments(self, states: np.ndarray, is_known: np.ndarray, attacker: Attacker) -> list[tuple[float, np.ndarray]]:
        starts, ends = _route(states).between(is_known)
        thirds = ends - starts if attacker == "steps" else np.full(len(starts), states[-1])
        segments = zip(states[starts].tolist(), states[ends].tolist(), thirds.tolist(), strict=True)
        return [self._segment(attacker, *segment) for segment in segments]

    def _compute_segment(
        self, attacker: Attacker, source: int, target: int, steps_or_destination: int
    ) -> tuple[float, np.ndarray]:
        if attacker == "order":
            bits, visits = self._heading(steps_or_destination).segment(source, target)
        else:
            bridge = self._bridge(source, target, steps_or_destination)
            bits, visits = bridge.bits, bridge.chances.sum(axis=0)
        return bits, visits[: self.chain.states].astype(np.float32)

    def _bridge(self, source: int, target: int, steps: int) -> Bridge:
        if steps > (most := MOST_BRIDGE_CELLS // self.chain.states):
            raise InputError(f"On this chain, the page maps at most {most:,} steps between two known points.")
        return Bridge(self.chain, source, target, steps)


def _route(states: np.ndarray) -> Routes:
    return Routes(states, np.array([len(states)]))
