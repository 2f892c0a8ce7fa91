"""The attacker who also knows how many steps lie between the revealed places, and so faces Markov bridges.

A bridge is the set of paths that are at a target so many steps after a source. The chance that a trip goes on is the
same for all of them, and drops out.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ml.entropy.chain import Chain
from ml.entropy.paths import entropy
from ml.entropy.walking import walk
from ml.progress import ProgressCallback, silent

BLOCK = 32  # sources that walk together


def bridges(
    chain: Chain, sources: np.ndarray, targets: np.ndarray, steps: np.ndarray, progress: ProgressCallback = silent
) -> np.ndarray:
    """Bits for each; NaN where there is no such path."""
    return bits_and_log_probs(chain, sources, targets, steps, progress)[0]


def bits_and_log_probs(
    chain: Chain,
    sources: np.ndarray,
    targets: np.ndarray,
    steps: np.ndarray,
    progress: ProgressCallback = silent,
    *,
    with_bits: bool = True,
) -> np.ndarray:
    """[entropy and log2 of the chance of all its paths, bridges]. One walk serves all those that share an end."""
    found = np.full((2, len(steps)), np.nan)
    is_single = steps == 1
    log_probs = _log2(chain.probs(sources[is_single], targets[is_single]))
    found[:, is_single] = np.where(np.isnan(log_probs), np.nan, 0), log_probs
    rows = np.flatnonzero(~is_single)
    plans = [(_longest(ends[rows], steps[rows], chain.states), ends) for ends in (sources, targets)]
    is_forward = plans[0][0].sum() <= plans[1][0].sum()
    (longest, starts), others = (plans[0], targets) if is_forward else (plans[1], sources)

    # Walkers that go about equally far share a block.
    walkers = np.argsort(-longest, kind="stable")
    block, column = np.divmod(np.argsort(walkers)[starts[rows]], BLOCK)
    order = np.lexsort([steps[rows], block])
    rows, block, column = rows[order], block[order], column[order]

    def walk_block(first: int) -> None:
        mine = slice(*np.searchsorted(block, [first // BLOCK, first // BLOCK + 1]))
        asked, columns = rows[mine], column[mine]
        edges = np.searchsorted(steps[asked], np.arange(1, steps[asked[-1]] + 2))
        walked = walk(chain, walkers[first : first + BLOCK], is_forward=is_forward, with_surprise=with_bits)
        for start, end, (sums, log_scales) in zip(edges, edges[1:], walked, strict=False):
            if start < end:
                here, theirs = asked[start:end], columns[start:end]
                reached = sums[others[here], :, theirs].T
                found[1, here] = _log2(reached[0]) - log_scales[theirs]
                if with_bits:
                    found[0, here] = entropy(*reached)

    firsts, work = range(0, np.count_nonzero(longest), BLOCK), np.cumsum(longest[walkers])
    with ThreadPoolExecutor(2) as pool:  # sparse products run without the interpreter's lock
        for first, _ in zip(firsts, pool.map(walk_block, firsts), strict=True):
            progress(work[first : first + BLOCK][-1] / work[-1])
    return found


def nll_so_far(chain: Chain, states: np.ndarray) -> np.ndarray:
    """The running sum of -log2 of the chance of each step. A step that the chain lacks counts as 0.

    A stretch's part of it, plus the log chance of its bridge, is the surprisal of the real path among the bridge's.
    """
    return np.append(0, -np.nancumsum(_log2(chain.probs(states[:-1], states[1:]))))


class Bridge:
    """One bridge, step by step."""

    def __init__(self, chain: Chain, source: int, target: int, steps: int) -> None:
        def sums(start: int, is_forward: bool) -> np.ndarray:
            walked = walk(chain, np.array([start]), is_forward=is_forward)
            return np.array([next(walked)[0][..., 0].T for _ in range(steps)])

        # [steps between the ends, weight and surprise, states]
        before, after = sums(source, True), sums(target, False)
        self.bits = float(entropy(*before[-1, :, target]))
        self._before, self._after = before[:-1], after[:-1][::-1]
        chances = self._before[:, 0] * self._after[:, 0]
        totals = chances.sum(axis=1, keepdims=True)
        self.chances = np.divide(chances, totals, out=np.zeros_like(chances), where=totals > 0)

    def given_each_state(self) -> np.ndarray:
        """The bits that are left if a state is revealed, at the step when the path is likeliest to be there."""
        states = np.arange(self.chances.shape[1])
        if not len(self.chances):
            return np.full(len(states), np.nan)
        step = self.chances.argmax(axis=0)
        return entropy(*self._before[step, :, states].T) + entropy(*self._after[step, :, states].T)


def _longest(ends: np.ndarray, steps: np.ndarray, states: int) -> np.ndarray:
    longest = np.zeros(states, np.int64)
    np.maximum.at(longest, ends, steps)
    return longest


def _log2(chances: np.ndarray) -> np.ndarray:
    return np.log2(np.where(chances > 0, chances, np.nan))
