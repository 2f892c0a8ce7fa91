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
    """Acts on two rows for each zone and then for each district: its weight, and its surprise."""

    to_districts: sparse.csr_array
    between_districts: np.ndarray
    to_zones: sparse.csr_array


_steps: WeakKeyDictionary[Chain, dict[bool, Step]] = WeakKeyDictionary()


def walk(chain: Chain, starts: np.ndarray, *, is_forward: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """After each step, the sums as [states, weight and surprise, starts], and log2 of each start's scale."""
    known = _steps.setdefault(chain, {})
    if is_forward not in known:
        known[is_forward] = _step(chain, is_forward)
    step, zones = known[is_forward], 2 * chain.states
    rows, log_scales = np.zeros((step.to_zones.shape[0], len(starts))), np.zeros(len(starts))
    rows[2 * starts, np.arange(len(starts))] = 1
    for taken in count(1):
        rows[zones:] = step.between_districts @ (step.to_districts @ rows[:zones])
        rows = step.to_zones @ rows
        sums = rows[:zones].reshape(chain.states, 2, -1)
        if taken % RESCALE_EVERY == 0:
            totals = sums[:, 0].sum(axis=0)
            scales = 1 / np.where(totals > 0, totals, 1)
            sums *= scales
            sums[:, 1] -= sums[:, 0] * np.log2(scales)
            log_scales = log_scales + np.log2(scales)
        yield sums, log_scales


def _step(chain: Chain, is_forward: bool) -> Step:
    def paired(steps: sparse.sparray, surprises: sparse.sparray) -> sparse.csr_array:
        steps, surprises = (steps.T, surprises.T) if is_forward else (steps, surprises)
        same, across = sparse.eye_array(2), sparse.eye_array(2, k=-1)
        return sparse.kron(steps, same, "csr") + sparse.kron(surprises, across, "csr")

    if not (gravity := chain.gravity):
        return Step(sparse.csr_array((0, 2 * chain.states)), np.empty((0, 0)), paired(chain.steps, chain.surprises))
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
