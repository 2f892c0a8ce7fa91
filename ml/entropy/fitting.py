"""How likely a trip is to go on, chosen so that the chain's paths are as long as the real ones."""

from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, logit

from ml.entropy.chain import Chain
from ml.entropy.paths import LEAST_WEIGHT, Paths
from ml.entropy.routes import Routes
from ml.entropy.solving import solver_for
from ml.entropy.sums import Solved
from ml.progress import ProgressCallback, between, silent

SAMPLE = 500
PRECISION = 1e-4
LEAST_GOING_ON, MOST_GOING_ON = 0.01, 0.9999
USUAL_TRIES = 6  # of a chance, until one fits


@dataclass(frozen=True)
class Legs:
    """Stretches of real trajectories, each up to its next arrival at the trajectory's destination."""

    sources: np.ndarray
    destinations: np.ndarray
    steps: np.ndarray

    @classmethod
    def sample(cls, routes: Routes, seed: int) -> Self:
        starts, ends = routes.between(routes.is_end | (routes.states == routes.destinations))
        drawn = np.random.default_rng(seed).permutation(len(starts))[:SAMPLE]
        return cls(routes.states[starts[drawn]], routes.states[ends[drawn]], (ends - starts)[drawn])

    def expected_steps(self, chain: Chain, progress: ProgressCallback = silent) -> float:
        """The mean length of the chain's paths between the same ends. Its trips must end."""
        # A surprise of one bit a step counts the steps.
        solved = Solved(chain.steps, chain.steps, solver=solver_for(chain.steps, PRECISION))
        both = solved.at(np.append(self.sources, self.destinations), np.tile(self.destinations, 2), progress)
        arrivals, returns = map(Paths.solved, np.split(both, 2, axis=1))
        weight, steps = (arrivals * returns.undone()).sums
        is_lost = weight < LEAST_WEIGHT
        return float(np.where(is_lost, self.steps, steps / np.where(is_lost, 1, weight)).mean())


def fit_going_on(counts: sparse.csr_array, legs: Legs, progress: ProgressCallback = silent) -> float:
    tries = count()

    @cache
    def excess(odds: float) -> float:
        tried = next(tries)
        part = between(_share_after(tried), _share_after(tried + 1), progress)
        # Less a hair, so that a chain whose paths always have the real length takes the highest chance.
        return float(np.log(legs.expected_steps(Chain.fitted(counts, expit(odds)), part) / legs.steps.mean())) - 1e-9

    # Outwards from where whole trips are as long as the legs, since long trips on a jumpy chain are slow to solve.
    least, most = logit([LEAST_GOING_ON, MOST_GOING_ON])
    near = far = np.clip(logit(1 - 1 / legs.steps.mean()), least, most)
    stride = 0.5 if excess(near) < 0 else -0.5
    while (excess(far) < 0) == (stride > 0):
        if far == (most if stride > 0 else least):
            return round(float(expit(far)), 4)
        near, far, stride = far, np.clip(far + stride, least, most), 1.5 * stride
    return round(float(expit(brentq(excess, near, far, xtol=0.01))), 4)


def _share_after(tries: int) -> float:
    """Each try beyond the usual number gets half of what is left."""
    return (min(tries, USUAL_TRIES) + 1 - 0.5 ** max(tries - USUAL_TRIES, 0)) / (USUAL_TRIES + 1)
