"""What a linker offers, and how its scores become ranked candidates with calibrated probabilities."""

import math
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

TOP_K = 5
MAX_CHUNK_SCORES = 8_000_000  # records x people that are scored at once
MAX_CHUNK_RECORDS = 5_000
MIN_CALIBRATION_SIZE = 30  # trajectories


class Linker(Protocol):
    """All that a method must offer."""

    @property
    def venues(self) -> Venues: ...

    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """[trajectories, people]: the log of each person's probability, up to a constant in each row.

        A linker that can recognise strangers adds a column: the log likelihood ratio of a stranger to a candidate.
        """

    def save(self, folder: Path) -> None: ...


@runtime_checkable
class ExplainingLinker(Protocol):
    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        """Why each trajectory points to the person who is given for it, as from ``reasons.find_reasons``."""


class Temperature(NamedTuple):
    """Temperature scaling divides the scores, which changes probabilities but no rank.

    The temperature grows with a trajectory's length, because its records are not independent pieces of evidence.
    """

    base: float = 1.0  # for a trajectory of one record
    length_exponent: float = 0.0

    def for_lengths(self, lengths: np.ndarray) -> np.ndarray:
        return self.base * lengths[:, None] ** self.length_exponent  # [trajectories, 1]

    def apply(self, scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return scores / self.for_lengths(lengths)


@dataclass(frozen=True)
class CalibratedLinker:
    linker: Linker
    temperature: Temperature = field(default_factory=Temperature)


class Ranking(NamedTuple):
    candidates: np.ndarray  # [trajectories, up to TOP_K]: indices of people, best first
    probs: np.ndarray  # [trajectories, up to TOP_K]
    ranks: np.ndarray  # [trajectories]: of the true person, from 1; 0 where that person is no candidate
    stranger_log_ratio: np.ndarray | None = None  # [trajectories]: the linker's added column


def rank_candidates(
    calibrated: CalibratedLinker,
    trajectories: Trajectories,
    labels: np.ndarray,
    num_people: int,
    progress: ProgressCallback = silent,
    on_chunk: Callable[[np.ndarray, np.ndarray], None] | None = None,
) -> Ranking:
    """``on_chunk`` gets each chunk's indices and its calibrated scores for everyone, which are too many to keep."""
    chunks = []
    for indices, columns in scores_in_chunks(calibrated.linker, trajectories, num_people):
        scores, stranger_column = columns[:, :num_people], columns[:, num_people:].T.copy()
        candidates = top_k(scores, TOP_K)
        top_scores = np.take_along_axis(scores, candidates, axis=1)
        temperature, max_score = calibrated.temperature.for_lengths(trajectories.lengths[indices]), top_scores[:, :1]
        probs = np.exp((top_scores - max_score) / temperature) / _softmax_denominator(scores - max_score, temperature)
        chunks.append((candidates, probs, true_ranks(scores, labels[indices]), *stranger_column))
        if on_chunk:
            on_chunk(indices, scores / temperature)
        progress((indices[-1] + 1) / len(trajectories))
    return Ranking(*map(np.concatenate, zip(*chunks, strict=True)))


def predict_with_ranks(
    linker: Linker, trajectories: Trajectories, labels: np.ndarray, num_people: int, progress: ProgressCallback = silent
) -> tuple[np.ndarray, np.ndarray]:
    """The first candidates and the ranks of a ``Ranking``, without the cost of its probabilities."""
    scored = scores_in_chunks(linker, trajectories, num_people)
    chunks = [
        (scores[:, :num_people].argmax(axis=1), true_ranks(scores[:, :num_people], labels[indices]))
        for indices, scores in tracked(scored, len(trajectories), progress, lambda chunk: len(chunk[0]))
    ]
    predictions, ranks = map(np.concatenate, zip(*chunks, strict=True))
    return predictions, ranks


def calibrate(linker: Linker, val: Trajectories, labels: np.ndarray, num_people: int) -> CalibratedLinker:
    """Fit the temperature that minimises the negative log likelihood of held-out trajectories."""
    if len(val) < MIN_CALIBRATION_SIZE:
        return CalibratedLinker(linker)
    sample = slice(None, None, math.ceil(len(val) * num_people / MAX_CHUNK_SCORES))
    scores = np.concatenate([scores for _, scores in scores_in_chunks(linker, val.take(sample), num_people)])
    scores -= scores.max(axis=1, keepdims=True)
    true_scores = np.take_along_axis(scores, labels[sample, None], axis=1)

    def to_temperature(x: np.ndarray) -> Temperature:
        return Temperature(float(np.exp(x[0])), float(x[1]))

    def nll(x: np.ndarray) -> float:
        temperature = to_temperature(x).for_lengths(val.lengths[sample])
        return float((np.log(_softmax_denominator(scores, temperature)) - true_scores / temperature).mean())

    # Without the lower bounds, a validation part with no mistake in it would turn every probability into 0 or 1.
    result = minimize(nll, [0.0, 0.5], bounds=[(np.log(0.5), np.log(200)), (0, 1.5)])
    return CalibratedLinker(linker, to_temperature(result.x))


def true_ranks(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Ties are broken by the order of the people, so they neither favour nor harm the true person."""
    true_scores = np.take_along_axis(scores, labels[:, None], axis=1)
    rows, columns = np.divmod(np.flatnonzero(scores == true_scores), scores.shape[1])
    tied_ahead = np.bincount(rows[columns < labels[rows]], minlength=len(scores))
    return np.where(labels >= 0, (scores > true_scores).sum(axis=1, dtype=np.int32) + tied_ahead + 1, 0)


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """The first k columns of a stable descending argsort, without sorting thousands of people for each row."""
    k = min(k, scores.shape[1])
    rows, columns = np.divmod(np.flatnonzero(scores >= np.partition(scores, -k)[:, [-k]]), scores.shape[1])
    row_starts = np.searchsorted(rows, np.arange(len(scores)))
    return columns[np.lexsort((-scores[rows, columns], rows))[row_starts[:, None] + np.arange(k)]]


def chunk_indices(trajectories: Trajectories, num_people: int) -> list[np.ndarray]:
    """Runs of trajectories that are small enough to score against everyone at once."""
    chunk = trajectories.starts // min(MAX_CHUNK_RECORDS, MAX_CHUNK_SCORES // num_people)
    return np.split(np.arange(len(trajectories)), np.flatnonzero(np.diff(chunk)) + 1)


def scores_in_chunks(
    linker: Linker, trajectories: Trajectories, num_people: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each chunk's indices and scores. The linker gets the trajectories without their people."""
    anonymous = trajectories.anonymous()
    for indices in chunk_indices(anonymous, num_people):
        yield indices, linker.log_scores(anonymous.take(indices)).astype(np.float64, copy=False)


def _softmax_denominator(shifted_scores: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Of scores whose maximum in each row is 0."""
    scaled = shifted_scores / temperature
    return np.exp(scaled, out=scaled).sum(axis=1, keepdims=True)
