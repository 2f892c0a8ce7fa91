"""How much of an attribute can be read from the embeddings, and from coordinates alone (table 3 of the paper).

The probe is kernel ridge regression with an exponential kernel, which on coordinates is kriging. ml/pmt/README.md
says why it is not the paper's network.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from ml.contract import InputError
from ml.pmt.embeddings.similarity import EmbeddingSpace

NUM_SPLITS = 100
MIN_ZONES = 20
MAX_ZONES = 1000  # the work grows with the cube of this
PENALTIES = (0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True, eq=False)
class ProbeResult:
    """Both tables have the columns ``embedding`` and ``coordinates``."""

    scores: pd.DataFrame  # R² on each held-out half
    predictions: pd.DataFrame  # for each zone that took part, its mean over the halves that held it out
    known: int  # the zones with a value


def r2_difference(scores: pd.DataFrame) -> dict[str, float]:
    """How far the embeddings' R² is ahead of the coordinates', with a 95% interval.

    The halves share their zones, so more of them add little. The corrected resampled t-test allows for that by adding
    the ratio of test to training zones, here 1, to the usual 1 / halves.
    """
    differences = scores["embedding"] - scores["coordinates"]
    margin = float(stdtrit(len(differences) - 1, 0.975) * np.sqrt(differences.var() * (1 / len(differences) + 1)))
    value = float(differences.mean())
    return {"value": value, "low": value - margin, "high": value + margin}


def probe(space: EmbeddingSpace, values: np.ndarray, seed: int) -> ProbeResult:
    rng = np.random.default_rng(seed)
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < MIN_ZONES:
        raise InputError(
            f"The probe needs {MIN_ZONES} well-seen zones with a figure, and there are {len(known)}. "
            "Choose another attribute, or train on more people or on smaller zones."
        )
    zones = rng.permutation(known)[:MAX_ZONES]
    target, positions = values[zones], space.positions[zones]
    all_splits = (np.array_split(rng.permutation(len(zones)), 2) for _ in range(NUM_SPLITS))
    splits = [(train, test) for train, test in all_splits if np.ptp(target[train]) and np.ptp(target[test])]
    if len(splits) < NUM_SPLITS / 2:
        raise InputError("Nearly all zones have the same figure, so R² has no meaning. Choose another attribute.")
    chords = np.sqrt(np.maximum(2 - 2 * space.vectors[zones] @ space.vectors[zones].T, 0))
    distances = {"embedding": chords, "coordinates": cdist(positions, positions)}
    scores, predictions = {}, {}
    with threadpool_limits(1, "blas"):  # on matrices this small, threads lose more to a busy core than they gain
        for name, matrix in distances.items():
            scores[name], predictions[name] = _cross_validate(matrix.astype(np.float32), target, splits)
    return ProbeResult(pd.DataFrame(scores), pd.DataFrame(predictions, index=zones), len(known))


def _cross_validate(
    distances: np.ndarray, target: np.ndarray, splits: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[list[float], np.ndarray]:
    scores, sums, counts = [], np.zeros(len(target)), np.zeros(len(target))
    for train, test in splits:
        to_train = distances.take(train, axis=1)
        predicted = kernel_ridge(to_train[train], target[train], to_train[test])
        scores.append(1 - np.mean((predicted - target[test]) ** 2) / target[test].var())
        sums[test] += predicted
        counts[test] += 1
    return scores, sums / np.where(counts, counts, np.nan)


def kernel_ridge(train_distances: np.ndarray, train_values: np.ndarray, test_distances: np.ndarray) -> np.ndarray:
    """Predicts the test zones, from [train, train] and [test, train] distances.

    The kernel's width, the scaling and the penalty all come from the training zones, the last by marginal likelihood.
    """
    width = float(np.median(train_distances[::4, 1::4])) or 1.0
    kernel = np.exp(train_distances / -width)
    standardised = ((train_values - train_values.mean()) / train_values.std()).astype(np.float32)
    fits = []
    for penalty in PENALTIES:
        penalised = kernel.copy()
        penalised.flat[:: len(train_values) + 1] += penalty
        factor = cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, standardised, check_finite=False)
        fits.append(
            (len(train_values) * np.log(standardised @ weights) + 2 * np.log(factor[0].diagonal()).sum(), weights)
        )
    _, weights = min(fits, key=lambda fit: fit[0])
    return train_values.mean() + train_values.std() * (np.exp(test_distances / -width) @ weights).astype(float)
