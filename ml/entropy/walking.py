"""Weight and surprise, summed over all paths of one step, then two, and so on."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ml.entropy.chain import Chain, surprise, surprise_of

RESCALE_EVERY = 8  # steps; too few to underflow


class Step(NamedTuple):
    """Acts on the rows of each zone and then of each district: its weight and, if that is wanted, its surprise."""

    to_districts: sparse.csr_array
    between_districts: np.ndarray
    to_zones: sparse.csr_array


_steps: WeakKeyDictionary[Chain, dict[tuple[bool, bool], Step]] = WeakKeyDictionary()


def walk(
    chain: Chain, starts: np.ndarray, *, is_forward: bool, with_surprise: bool = True
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each step, the sums as [states, weight and surprise, starts], and log2 of each start's scale.

    Weights alone take a third of the time.
    """
    known, key, width = _steps.setdefault(chain, {}), (is_forward, with_surprise), 1 + with_surprise
    if key not in known:
        known[key] = _step(chain, *key)
    step, zones = known[key], width * chain.states
    rows, log_scales = np.zeros((step.to_zones.shape[0], len(starts))), np.zeros(len(starts))
    rows[width * starts, np.arange(len(starts))] = 1
    for taken in count(1):
        rows[zones:] = step.between_districts @ (step.to_districts @ rows[:zones])
        rows = step.to_zones @ rows
        sums = rows[:zones].reshape(chain.states, width, -1)
        if taken % RESCALE_EVERY == 0:
            totals = sums[:, 0].sum(axis=0)
            scales = 1 / np.where(totals > 0, totals, 1)
            sums *= scales
            sums[:, 1:] -= sums[:, :1] * np.log2(scales)
            log_scales = log_scales + np.log2(scales)
        yield sums, log_scales


def _step(chain: Chain, is_forward: bool, with_surprise: bool) -> Step:
    def paired(steps: sparse.sparray, surprises: sparse.sparray) -> sparse.csr_array:
        steps, surprises = (steps.T, surprises.T) if is_forward else (steps, surprises)
        if not with_surprise:
            return sparse.csr_array(steps)
        same, across = sparse.eye_array(2), sparse.eye_array(2, k=-1)
        return sparse.kron(steps, same, "csr") + sparse.kron(surprises, across, "csr")

    if not (gravity := chain.gravity):
        direct = paired(chain.steps, chain.surprises)
        return Step(direct[:0], np.empty((0, 0)), direct)
    factors = (
        gravity.by_district(gravity.origins),
        sparse.csr_array(gravity.between),
        gravity.by_district(gravity.targets).T,
    )
    first, between, last = (paired(factor, surprise_of(factor)) for factor in factors[:: 1 if is_forward else -1])
    staying = gravity.at(np.arange(chain.states), np.arange(chain.states))  # which the factors hold, and must not
    direct = paired(chain.steps - sparse.diags_array(staying), chain.surprises - sparse.diags_array(surprise(staying)))
    to_zones = sparse.hstack([direct, last], "csr")
    to_zones.resize((to_zones.shape[1],) * 2)
    return Step(first, between.toarray(), to_zones)
