"""Which points to reveal, or to withhold, against the attacker who knows the steps."""

import numpy as np

from ml.entropy.bridges import bits_and_log_probs, bridges, nll_so_far
from ml.entropy.chain import Chain
from ml.entropy.paths import NO_BITS
from ml.entropy.routes import Routes
from ml.progress import ProgressCallback, silent
from ml.traces.trajectories import positions_within

MOST_WITHHELD = 32
SURE = 0.95  # a smoothed chain rules out no path, so this chance pins a stretch down


def pinning(chain: Chain, routes: Routes, progress: ProgressCallback = silent) -> tuple[np.ndarray, np.ndarray]:
    """The fewest points that make the attacker sure of each stretch, and whether each trajectory has such points.

    Where the attacker is sure of a stretch given its ends, so they are of each part of it. So it is best to go as far
    as that holds, reveal that point, and go on from there. A trajectory with a step that the chain lacks is no path of
    it.
    """
    states, lasts = routes.states, routes.lasts
    starts, ends = routes.steps()
    is_unknown, nll = chain.probs(states[starts], states[ends]) == 0, nll_so_far(chain, states)
    can_be_pinned = (routes.total(starts[is_unknown]) == 0) & (routes.lengths > 1)

    # How far each point reaches. Those that are certain of the longest stretch so far try twice that.
    is_needed = np.zeros(len(states), bool)
    reach = np.ones(len(states), np.int64)
    trying, longest = starts[can_be_pinned[routes.owner[starts]]], 1
    while len(trying):
        sizes = np.minimum(lasts[trying] - trying - longest, longest)
        froms, steps = np.repeat(trying, sizes), longest + 1 + positions_within(sizes)
        asked = states[froms], states[froms + steps], steps
        bits, log_probs = bits_and_log_probs(
            chain, *asked, progress if longest == 1 else silent, with_bits=not chain.gravity
        )
        is_certain = nll[froms + steps] - nll[froms] + log_probs <= -np.log2(SURE) if chain.gravity else bits == 0
        np.maximum.at(reach, froms[is_certain], steps[is_certain])
        longest *= 2
        trying = trying[reach[trying] == longest]
    at = routes.starts[can_be_pinned]
    while len(at):
        at = at + reach[at]
        at = at[at < lasts[at]]
        is_needed[at] = True
    return is_needed, can_be_pinned


def keeps(left: np.ndarray, bits: float) -> np.ndarray:
    return left >= bits - NO_BITS


def withholding(
    chain: Chain, routes: Routes, is_revealed: np.ndarray, chosen: np.ndarray, bits: float
) -> dict[int, np.ndarray]:
    """For the chosen trajectories, the fewest revealed points to withhold so that ``bits`` are left.

    Withholding a point can lower the entropy too, so this is a search of all choices, by dynamic programming. A
    trajectory is left out if no choice of up to ``MOST_WITHHELD`` points will do.
    """
    known = np.flatnonzero(is_revealed | routes.is_end)
    counts = np.bincount(routes.owner[known], minlength=len(routes.lengths))
    firsts = np.cumsum(counts) - counts
    plans: dict[int, np.ndarray] = {}
    most = 1
    while len(chosen) and most <= MOST_WITHHELD:
        # gaps[i, w] is the bridge from the known point i to the next one after w are withheld.
        rows = np.repeat(firsts[chosen], counts[chosen]) + positions_within(counts[chosen])
        ahead = np.repeat(counts[chosen], counts[chosen]) - 1 - positions_within(counts[chosen])
        row, skipped = np.nonzero(np.arange(most + 1) < ahead[:, None])
        starts, ends = known[rows[row]], known[rows[row] + skipped + 1]
        gaps = np.full((len(rows), most + 1), np.nan)
        gaps[row, skipped] = bridges(chain, routes.states[starts], routes.states[ends], ends - starts)
        tables = np.split(np.where(np.isnan(gaps), -np.inf, gaps), np.cumsum(counts[chosen])[:-1])
        for trajectory, table in zip(chosen.tolist(), tables, strict=True):
            if (withheld := _fewest_to_withhold(table, bits)) is not None:
                plans[trajectory] = known[firsts[trajectory] + withheld]
        chosen = chosen[~np.isin(chosen, list(plans)) & (counts[chosen] - 2 > most)]
        most *= 2
    return plans


def _fewest_to_withhold(gaps: np.ndarray, bits: float) -> np.ndarray | None:
    points, choices = gaps.shape
    # best[j, w] is the most bits up to the point j, which is revealed, with w withheld before it.
    best = np.full((points, choices), -np.inf)
    last_gap = np.zeros((points, choices), int)
    best[0, 0] = 0
    for point in range(1, points):
        options = np.full((min(point, choices), choices), -np.inf)
        for skipped in range(len(options)):
            before = point - 1 - skipped
            options[skipped, skipped:] = best[before, : choices - skipped] + gaps[before, skipped]
        best[point], last_gap[point] = options.max(axis=0), options.argmax(axis=0)
    if not (is_enough := keeps(best[-1], bits)).any():
        return None
    point, left, is_withheld = points - 1, int(is_enough.argmax()), np.zeros(points, bool)
    while point:
        skipped = int(last_gap[point, left])
        is_withheld[point - skipped : point] = True
        point, left = point - 1 - skipped, left - skipped
    return np.flatnonzero(is_withheld)
