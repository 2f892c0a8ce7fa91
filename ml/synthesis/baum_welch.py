"""Fits the hidden Markov model. It stands apart because its libraries take a second to import."""

import logging
from collections.abc import Callable

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from sklearn.cluster import KMeans

from ml.synthesis.chains import HiddenMarkov

ROUNDS = 30
MOST_FITTED_RECORDS = 200_000
PSEUDO_COUNT = 0.01


def fit_hidden_markov(
    places: np.ndarray,
    lengths: np.ndarray,
    points: np.ndarray,
    states: int,
    seed: int,
    progress: Callable[[float], None],
) -> HiddenMarkov:
    """From states that are districts: from random ones it takes far longer to find those."""
    states, visits = min(states, len(np.unique(points, axis=0))), np.bincount(places, minlength=len(points))
    districts = KMeans(states, random_state=seed).fit_predict(points, sample_weight=visits)
    emissions = visits * np.where(districts == np.arange(states)[:, None], 1, 1e-3)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns whenever places outnumber records
    priors = {"startprob_prior": 1 + PSEUDO_COUNT, "transmat_prior": 1 + PSEUDO_COUNT}
    model = CategoricalHMM(
        states,
        n_features=len(points),
        n_iter=1,
        init_params="",
        implementation="scaling",
        emissionprob_prior=1 + PSEUDO_COUNT / len(points),
        **priors,
    )
    model.startprob_, model.transmat_ = np.full(states, 1 / states), (np.eye(states) + 1 / states) / 2
    model.emissionprob_ = emissions / emissions.sum(axis=1, keepdims=True)
    kept = np.arange(len(lengths)) % -(-len(places) // MOST_FITTED_RECORDS) == 0
    for done in range(ROUNDS):
        model.fit(places[np.repeat(kept, lengths), None], lengths[kept])
        progress((done + 1) / ROUNDS)
    return HiddenMarkov(np.vstack([model.transmat_, model.startprob_]), model.emissionprob_)
