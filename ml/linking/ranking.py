"""From a linker's scores to ranked candidates with probabilities."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ml.linking.trajectories import Trajectories
from ml.linking.venues import Venues

CANDIDATES = 5
CHUNK_CELLS = 8_000_000  # records x people that are scored at once
CHUNK_RECORDS = 20_000
FEWEST_TO_CALIBRATE = 30


class Linker(Protocol):
    """All that a method must offer."""

    @property
    def venues(self) -> Venues: ...

    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """[trajectories, people]: the log of each person's probability, up to a constant in each row."""

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Calibrated:
    linker: Linker
    temperature: float = 1.0  # divides the scores; it changes probabilities, but no rank


@dataclass(frozen=True)
class Ranking:
    candidates: np.ndarray  # [trajectories, up to 5], best first, as positions among the people
    probabilities: np.ndarray  # [trajectories, up to 5]
    ranks: np.ndarray  # [trajectories], of the true person from 1; 0 where that person is no candidate


def rank(
    calibrated: Calibrated,
    trajectories: Trajectories,
    labels: np.ndarray,
    people: int,
    progress: Callable[[float], None] = lambda share: None,
) -> Ranking:
    """Equal scores keep the order of the people, so the true person neither wins nor loses a tie for being true."""
    chunks = []
    for rows, scores in _scores_in_chunks(calibrated.linker, trajectories, people):
        order = np.argsort(-scores, axis=1, kind="stable")
        best = order[:, :CANDIDATES].copy()
        probabilities = np.take_along_axis(softmax(scores / calibrated.temperature, axis=1), best, axis=1)
        ranks = np.where(labels[rows] >= 0, (order == labels[rows, None]).argmax(axis=1) + 1, 0)
        chunks.append((best, probabilities, ranks))
        progress((rows[-1] + 1) / len(trajectories))
    return Ranking(*(np.concatenate(column) for column in zip(*chunks, strict=True)))


def calibrate(linker: Linker, held_out: Trajectories, labels: np.ndarray, people: int) -> Calibrated:
    """Find the temperature that makes the true people of the held-out trajectories likeliest."""
    if len(held_out) < FEWEST_TO_CALIBRATE:
        return Calibrated(linker)
    sample = slice(None, None, -(-len(held_out) * people // CHUNK_CELLS))
    scores = np.concatenate([scores for _, scores in _scores_in_chunks(linker, held_out.take(sample), people)])
    truth = np.arange(len(scores)), labels[sample]

    def loss(log_temperature: float) -> float:
        return -log_softmax(scores / np.exp(log_temperature), axis=1)[truth].mean()

    # Without the lower bound, a validation part with no mistake in it would turn every probability into 0 or 1.
    return Calibrated(linker, float(np.exp(minimize_scalar(loss, bounds=np.log([0.5, 200]), method="bounded").x)))


def _scores_in_chunks(
    linker: Linker, trajectories: Trajectories, people: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    anonymous = trajectories.anonymous()
    chunk = anonymous.starts // min(CHUNK_RECORDS, CHUNK_CELLS // people)
    for rows in np.split(np.arange(len(anonymous)), np.flatnonzero(np.diff(chunk)) + 1):
        yield rows, linker.log_scores(anonymous.take(rows)).astype(np.float64)
