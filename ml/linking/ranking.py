"""From a linker's scores to ranked candidates with probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from ml.progress import ProgressCallback, silent, tracked
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues

CANDIDATES = 5
CHUNK_CELLS = 8_000_000  # records x people that are scored at once
CHUNK_RECORDS = 5_000
FEWEST_TO_CALIBRATE = 30


class Linker(Protocol):
    """All that a method must offer."""

    @property
    def venues(self) -> Venues: ...

    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """[trajectories, people]: the log of each person's probability, up to a constant in each row.

        A linker that can tell strangers adds a column: the log of how much likelier the trajectory is for one.
        """

    def save(self, folder: Path) -> None: ...


@runtime_checkable
class Explaining(Protocol):
    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        """What points from each trajectory to the person who is given for it."""


class Temperature(NamedTuple):
    """Divides the scores, which changes probabilities but no rank.

    It grows with a trajectory's length, because the records of one outing are not independent pieces of evidence.
    """

    of_one_record: float = 1.0
    power_of_length: float = 0.0

    def divisors(self, lengths: np.ndarray) -> np.ndarray:
        return self.of_one_record * lengths[:, None] ** self.power_of_length

    def apply(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return scores / self.divisors(lengths)


@dataclass(frozen=True)
class CalibratedLinker:
    linker: Linker
    temperature: Temperature = field(default_factory=Temperature)


@dataclass(frozen=True)
class Ranking:
    candidates: np.ndarray  # [trajectories, up to 5], best first, as positions among the people
    probs: np.ndarray  # [trajectories, up to 5]
    ranks: np.ndarray  # [trajectories], of the true person from 1; 0 where that person is no candidate
    strangeness: np.ndarray | None = None  # [trajectories]: the linker's added column


def rank_candidates(
    calibrated: CalibratedLinker,
    trajectories: Trajectories,
    labels: np.ndarray,
    people: int,
    progress: ProgressCallback = silent,
    on_chunk: Callable[[np.ndarray, np.ndarray], None] | None = None,
) -> Ranking:
    """``on_chunk`` gets each run of rows with its calibrated scores, which are too many to keep."""
    pieces = []
    for rows, columns in scores_in_chunks(calibrated.linker, trajectories, people):
        scores, added = columns[:, :people], columns[:, people:].T.copy()
        best = highest(scores, CANDIDATES)
        tops = np.take_along_axis(scores, best, axis=1)
        divisors = calibrated.temperature.divisors(trajectories.lengths[rows])
        probabilities = np.exp((tops - tops[:, :1]) / divisors) / _total_odds(scores - tops[:, :1], divisors)
        pieces.append((best, probabilities, true_ranks(scores, labels[rows]), *added))
        if on_chunk:
            on_chunk(rows, scores / divisors)
        progress((rows[-1] + 1) / len(trajectories))
    return Ranking(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def predict_with_ranks(
    linker: Linker, trajectories: Trajectories, labels: np.ndarray, people: int, progress: ProgressCallback = silent
) -> tuple[np.ndarray, np.ndarray]:
    """The first candidates and the ranks of a ``Ranking``, without the cost of its probabilities."""
    scored = scores_in_chunks(linker, trajectories, people)
    pieces = [
        (scores[:, :people].argmax(axis=1), true_ranks(scores[:, :people], labels[rows]))
        for rows, scores in tracked(scored, len(trajectories), progress, lambda chunk: len(chunk[0]))
    ]
    firsts, ranks = map(np.concatenate, zip(*pieces, strict=True))
    return firsts, ranks


def true_ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Equal scores keep the order of the people, so the true person neither wins nor loses a tie for being true."""
    true_scores = np.take_along_axis(scores, labels[:, None], axis=1)
    rows, columns = np.divmod(np.flatnonzero(scores == true_scores), scores.shape[1])
    tied_ahead = np.bincount(rows[columns < labels[rows]], minlength=len(scores))
    return np.where(labels >= 0, (scores > true_scores).sum(axis=1, dtype=np.int32) + tied_ahead + 1, 0)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The first columns of a stable sort from high to low, without sorting thousands of people for each row."""
    count = min(count, scores.shape[1])
    rows, columns = np.divmod(np.flatnonzero(scores >= np.partition(scores, -count)[:, [-count]]), scores.shape[1])
    firsts = np.searchsorted(rows, np.arange(len(scores)))
    return columns[np.lexsort((-scores[rows, columns], rows))[firsts[:, None] + np.arange(count)]]


def calibrate(linker: Linker, held_out: Trajectories, labels: np.ndarray, people: int) -> CalibratedLinker:
    """Find the temperature that makes the true people of the held-out trajectories likeliest."""
    if len(held_out) < FEWEST_TO_CALIBRATE:
        return CalibratedLinker(linker)
    sample = slice(None, None, -(-len(held_out) * people // CHUNK_CELLS))
    scores = np.concatenate([scores for _, scores in scores_in_chunks(linker, held_out.take(sample), people)])
    scores -= scores.max(axis=1, keepdims=True)
    true_scores = np.take_along_axis(scores, labels[sample, None], axis=1)

    def temperature(point: np.ndarray) -> Temperature:
        return Temperature(float(np.exp(point[0])), float(point[1]))

    def loss(point: np.ndarray) -> float:
        divisors = temperature(point).divisors(held_out.lengths[sample])
        return float((np.log(_total_odds(scores, divisors)) - true_scores / divisors).mean())

    # Without the lower bounds, a validation part with no mistake in it would turn every probability into 0 or 1.
    best = minimize(loss, [0.0, 0.5], bounds=[(np.log(0.5), np.log(200)), (0, 1.5)])
    return CalibratedLinker(linker, temperature(best.x))


def _total_odds(behind: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    """A softmax's denominator, from scores whose highest is 0. No more of it is needed."""
    odds = behind / divisors
    return np.exp(odds, out=odds).sum(axis=1, keepdims=True)


def chunks(trajectories: Trajectories, people: int) -> list[np.ndarray]:
    """Runs of rows that are small enough to score against everyone at once."""
    chunk = trajectories.starts // min(CHUNK_RECORDS, CHUNK_CELLS // people)
    return np.split(np.arange(len(trajectories)), np.flatnonzero(np.diff(chunk)) + 1)


def scores_in_chunks(
    linker: Linker, trajectories: Trajectories, people: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    anonymous = trajectories.anonymous()
    for rows in chunks(anonymous, people):
        yield rows, linker.log_scores(anonymous.take(rows)).astype(np.float64, copy=False)
