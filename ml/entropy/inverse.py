"""The slides' inverse problem, for the ``steps`` attacker: which points to reveal, and which to withhold."""

import numpy as np
import pandas as pd

from ml.entropy.bridges import bridge_entropy, cumulative_nll, score_bridges
from ml.entropy.chain import Chain
from ml.entropy.data import StateSequences
from ml.entropy.path_sums import EPS_BITS
from ml.progress import ProgressCallback, silent
from ml.traces.trajectories import positions_within

MAX_WITHHELD = 32
PIN_PROB = 0.95  # a smoothed chain rules out no path, so a segment is pinned down once its real path is this likely


def plan_table(
    chain: Chain,
    sequences: StateSequences,
    is_revealed: np.ndarray,
    bits_left: np.ndarray,
    keep_bits: float,
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Both answers for each trajectory, as columns of trajectories.csv. A count is missing if no choice will do."""
    is_pin, can_be_pinned = points_to_pin(chain, sequences, progress)
    has_enough = _is_at_least(bits_left, keep_bits)
    too_few = np.flatnonzero(~has_enough & ~np.isnan(bits_left))
    withheld = points_to_withhold(chain, sequences, is_revealed, too_few, keep_bits)
    is_withheld, can_keep = np.zeros(len(sequences.states), bool), has_enough.copy()
    for trajectory, points in withheld.items():
        is_withheld[points] = can_keep[trajectory] = True

    def counts(mask: np.ndarray) -> pd.Series:
        return pd.Series(sequences.sum_by_trajectory(np.flatnonzero(mask)), dtype="Int32")

    def positions_as_text(mask: np.ndarray) -> list[str]:
        points = np.flatnonzero(mask)
        groups = np.split(sequences.positions[points], np.searchsorted(points, sequences.offsets[1:]))
        return [" ".join(map(str, group.tolist())) for group in groups]

    return pd.DataFrame(
        {
            "points_to_pin": counts(is_pin).where(can_be_pinned),
            "pin": positions_as_text(is_pin),
            "points_to_withhold": counts(is_withheld).where(can_keep),
            "withhold": positions_as_text(is_withheld),
        }
    )


def points_to_pin(
    chain: Chain, sequences: StateSequences, progress: ProgressCallback = silent
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the fewest points that make the attacker sure of each segment, and one of the trajectories with such.

    An attacker who is sure of a segment, given its ends, is also sure of each part of it. So the greedy choice is the
    best: go as far as that holds, reveal that point, and go on from there. A trajectory with a step that the chain
    lacks cannot be pinned down.
    """
    states, last_points = sequences.states, sequences.last_points
    step_starts, step_ends = sequences.steps()
    is_impossible, nll = chain.probs(states[step_starts], states[step_ends]) == 0, cumulative_nll(chain, states)
    can_be_pinned = (sequences.sum_by_trajectory(step_starts[is_impossible]) == 0) & (sequences.lengths > 1)

    # reach[i] is the length of the longest certain segment from the point i. Each round doubles the lengths tried.
    reach = np.ones(len(states), np.int64)
    active, length = step_starts[can_be_pinned[sequences.trajectory_index[step_starts]]], 1
    while len(active):
        sizes = np.minimum(last_points[active] - active - length, length)
        starts, n_steps = np.repeat(active, sizes), length + 1 + positions_within(sizes)
        ends, part = starts + n_steps, progress if length == 1 else silent
        bits, log_probs = score_bridges(
            chain, states[starts], states[ends], n_steps, part, with_entropy=not chain.gravity
        )
        is_certain = nll[ends] - nll[starts] + log_probs <= -np.log2(PIN_PROB) if chain.gravity else bits == 0
        np.maximum.at(reach, starts[is_certain], n_steps[is_certain])
        length *= 2
        active = active[reach[active] == length]

    is_pin, points = np.zeros(len(states), bool), sequences.offsets[can_be_pinned]
    while len(points):
        points = points + reach[points]
        points = points[points < last_points[points]]
        is_pin[points] = True
    return is_pin, can_be_pinned


def points_to_withhold(
    chain: Chain, sequences: StateSequences, is_revealed: np.ndarray, trajectories: np.ndarray, keep_bits: float
) -> dict[int, np.ndarray]:
    """For each of these trajectories, the fewest revealed points to withhold so that ``keep_bits`` are left.

    Withholding a point can lower the entropy too, so all choices are searched, by dynamic programming. A trajectory is
    left out if no choice of up to ``MAX_WITHHELD`` points will do.
    """
    known = np.flatnonzero(is_revealed | sequences.is_endpoint)
    n_known = sequences.sum_by_trajectory(known)
    offsets = np.cumsum(n_known) - n_known
    withheld: dict[int, np.ndarray] = {}
    limit = 1  # of the points withheld; each round doubles it
    while len(trajectories) and limit <= MAX_WITHHELD:
        sizes = n_known[trajectories]
        rows = np.repeat(offsets[trajectories], sizes) + positions_within(sizes)
        n_ahead = np.repeat(sizes, sizes) - 1 - positions_within(sizes)
        row, skipped = np.nonzero(np.arange(limit + 1) < n_ahead[:, None])
        starts, ends = known[rows[row]], known[rows[row] + skipped + 1]
        bits = np.full((len(rows), limit + 1), np.nan)
        bits[row, skipped] = bridge_entropy(chain, sequences.states[starts], sequences.states[ends], ends - starts)
        tables = np.split(np.where(np.isnan(bits), -np.inf, bits), np.cumsum(sizes)[:-1])
        for trajectory, segment_bits in zip(trajectories.tolist(), tables, strict=True):
            if (choice := _fewest_to_withhold(segment_bits, keep_bits)) is not None:
                withheld[trajectory] = known[offsets[trajectory] + choice]
        trajectories = trajectories[~np.isin(trajectories, list(withheld)) & (sizes - 2 > limit)]
        limit *= 2
    return withheld


def _fewest_to_withhold(segment_bits: np.ndarray, keep_bits: float) -> np.ndarray | None:
    """``segment_bits[i, w]`` is the entropy from the known point i to the next one, after w have been withheld."""
    n_points, n_choices = segment_bits.shape
    # best[j, w] is the most bits up to the point j, which is revealed, with w withheld before it.
    best = np.full((n_points, n_choices), -np.inf)
    backpointers = np.zeros((n_points, n_choices), int)
    best[0, 0] = 0
    for point in range(1, n_points):
        options = np.full((min(point, n_choices), n_choices), -np.inf)
        for skipped in range(len(options)):
            previous = point - 1 - skipped
            options[skipped, skipped:] = best[previous, : n_choices - skipped] + segment_bits[previous, skipped]
        best[point], backpointers[point] = options.max(axis=0), options.argmax(axis=0)
    if not (is_enough := _is_at_least(best[-1], keep_bits)).any():
        return None
    point, remaining, is_withheld = n_points - 1, int(is_enough.argmax()), np.zeros(n_points, bool)
    while point:
        skipped = int(backpointers[point, remaining])
        is_withheld[point - skipped : point] = True
        point, remaining = point - 1 - skipped, remaining - skipped
    return np.flatnonzero(is_withheld)


def _is_at_least(bits: np.ndarray, wanted: float) -> np.ndarray:
    return bits >= wanted - EPS_BITS
