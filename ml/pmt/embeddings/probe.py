"""How much of an attribute can be read from the embeddings, and from coordinates alone (table 3 of the paper).

The probe is kernel ridge regression with an exponential kernel, which on coordinates is kriging. docs/embeddings.md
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
from ml.pmt.embeddings.similarity import Space

HALVES = 100
FEWEST_ZONES = 20
MOST_ZONES = 1000  # the work grows with the cube of this
PENALTIES = (0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True, eq=False)
class Probed:
    """Both tables have the columns ``embedding`` and ``coordinates``."""

    scores: pd.DataFrame  # R² on each held-out half
    predictions: pd.DataFrame  # for each zone that took part, its mean over the halves that held it out
    known: int  # the zones with a figure


def lead(scores: pd.DataFrame) -> dict[str, float]:
    """How far the embeddings' R² is ahead of the coordinates', with a 95% interval.

    The halves share their zones, so more of them add little. The corrected resampled t-test allows for that by adding
    the ratio of test to training zones, here 1, to the usual 1 / halves.
    """
    gaps = scores["embedding"] - scores["coordinates"]
    margin = float(stdtrit(len(gaps) - 1, 0.975) * np.sqrt(gaps.var() * (1 / len(gaps) + 1)))
    value = float(gaps.mean())
    return {"value": value, "low": value - margin, "high": value + margin}


def probe(space: Space, values: np.ndarray, seed: int) -> Probed:
    rng = np.random.default_rng(seed)
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < FEWEST_ZONES:
        raise InputError(
            f"The probe needs {FEWEST_ZONES} well-seen zones with a figure, and there are {len(known)}. "
            "Choose another attribute, or train on more people or on smaller zones."
        )
    zones = rng.permutation(known)[:MOST_ZONES]
    target, places = values[zones], space.places[zones]
    drawn = (np.array_split(rng.permutation(len(zones)), 2) for _ in range(HALVES))
    halves = [(train, test) for train, test in drawn if np.ptp(target[train]) and np.ptp(target[test])]
    if len(halves) < HALVES / 2:
        raise InputError("Nearly all zones have the same figure, so R² has no meaning. Choose another attribute.")
    chords = np.sqrt(np.maximum(2 - 2 * space.vectors[zones] @ space.vectors[zones].T, 0))
    distances = {"embedding": chords, "coordinates": cdist(places, places)}
    scores, predictions = {}, {}
    with threadpool_limits(1, "blas"):  # on matrices this small, threads lose more to a busy core than they gain
        for name, apart in distances.items():
            scores[name], predictions[name] = _trials(apart.astype(np.float32), target, halves)
    return Probed(pd.DataFrame(scores), pd.DataFrame(predictions, index=zones), len(known))


def _trials(
    apart: np.ndarray, target: np.ndarray, halves: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[list[float], np.ndarray]:
    scores, sums, times = [], np.zeros(len(target)), np.zeros(len(target))
    for train, test in halves:
        to_train = apart.take(train, axis=1)
        predicted = fit_and_predict(to_train[train], target[train], to_train[test])
        scores.append(1 - np.mean((predicted - target[test]) ** 2) / target[test].var())
        sums[test] += predicted
        times[test] += 1
    return scores, sums / np.where(times, times, np.nan)


def fit_and_predict(among_known: np.ndarray, known: np.ndarray, to_known: np.ndarray) -> np.ndarray:
    """From the distances among the zones with a ``known`` value, and those to them from the zones to predict.

    The kernel's width, the scaling and the penalty all come from the known zones, the last by marginal likelihood.
    """
    width = float(np.median(among_known[::4, 1::4])) or 1.0
    kernel, centred = np.exp(among_known / -width), ((known - known.mean()) / known.std()).astype(np.float32)
    fits = []
    for penalty in PENALTIES:
        penalised = kernel.copy()
        penalised.flat[:: len(known) + 1] += penalty
        factor = cho_factor(penalised.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, centred, check_finite=False)
        fits.append((len(known) * np.log(centred @ weights) + 2 * np.log(factor[0].diagonal()).sum(), weights))
    _, weights = min(fits, key=lambda fit: fit[0])
    return known.mean() + known.std() * (np.exp(to_known / -width) @ weights).astype(float)
