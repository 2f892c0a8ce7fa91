"""Downstream utility: trajectory-user linking with synthetic data, beside linking with real data.

T1, T2 and T3 are the tests of STULIG's paper, section V-B. "replaced" is train on synthetic, test on real.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from ml.contract import Reporter
from ml.evaluation.compare.datasets import ComparisonData
from ml.evaluation.compare.references import SamplePairs
from ml.evaluation.parameters import CompareParameters
from ml.linking.counts import CountLinker
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import Linker, predict_with_ranks
from ml.linking.splits import TrainingSplits, trajectory_counts
from ml.metrics.intervals import clustered_difference, clustered_mean
from ml.progress import Progress
from ml.traces.trajectories import Trajectories
from ml.traces.venues import fill_missing_venues

MIN_TEST_TRAJECTORIES = 20
VALIDATION_EVERY = 10  # one trajectory in this many
FIT_COSTS = {"counts": 0.1, "stulig": 50}  # of fitting on a trajectory, relative to linking one; for the progress bar


def score_utility(
    data: ComparisonData, pairs: SamplePairs, parameters: CompareParameters, progress: Progress
) -> dict[str, Any] | None:
    """T1 and its real counterpart halve the size-matched data of ``pairs``. None if there is too little data."""
    assert data.train and pairs.train
    people = trajectory_counts(data.train.table["person"]).index
    train, holdout, synthetic, matched_train, matched_synthetic = (
        fill_missing_venues(side.take(side.labels(people) >= 0))
        for side in (data.train, data.real, data.synthetic, pairs.train, pairs.synthetic)
    )
    (real_early, real_late), (synthetic_early, synthetic_late) = map(_halves, (matched_train, matched_synthetic))
    if len(people) < 2 or min(map(len, (real_late, synthetic_late, holdout))) < MIN_TEST_TRAJECTORIES:
        return None
    experiments = [  # a training set, and its test sets by name
        (train, {"real": holdout, "recognised": synthetic}),
        (real_early, {"real_halves": real_late}),
        (synthetic_early, {"t1": synthetic_late}),
        (train.concat(synthetic_early), {"t2": holdout.concat(synthetic_late)}),
        (train.concat(synthetic), {"t3": holdout}),
        (synthetic, {"replaced": holdout}),
    ]
    fit_cost, done = FIT_COSTS[parameters.linker], 0.0
    total = sum(fit_cost * len(train_set) + sum(map(len, test_sets.values())) for train_set, test_sets in experiments)

    def next_stage(cost: float) -> Progress:
        nonlocal done
        return progress.part(done / total, (done := done + cost) / total)

    rows, is_correct = {}, {}
    for train_set, test_sets in experiments:
        linker = _fit_linker(train_set, people, parameters, next_stage(fit_cost * len(train_set)))
        for name, test_set in test_sets.items():
            labels = test_set.labels(people)
            predictions, ranks = predict_with_ranks(linker, test_set, labels, len(people), next_stage(len(test_set)))
            is_correct[name] = ranks == 1
            rows[name] = {
                "trajectories": len(test_set),
                "acc_at_1": clustered_mean(is_correct[name].astype(float), labels),
                "acc_at_5": float((ranks <= 5).mean()),
                "macro_f1": float(f1_score(labels, predictions, labels=np.unique(labels), average="macro")),
                "commonest": float((labels == 0).mean()),
            }
    for name in ("t3", "replaced"):
        rows[name]["lead"] = clustered_difference(is_correct[name], is_correct["real"], holdout.labels(people))
    return {"linker": parameters.linker, "people": len(people), "rows": rows}


def _halves(trajectories: Trajectories) -> tuple[Trajectories, Trajectories]:
    """Each person's earlier trajectories, and their later ones."""
    by_person = trajectories.table.groupby("person")
    is_early = by_person.cumcount() < by_person["kept"].transform("size") / 2
    return trajectories.take(is_early), trajectories.take(~is_early)


def _fit_linker(labelled: Trajectories, people: pd.Index, parameters: CompareParameters, progress: Progress) -> Linker:
    if parameters.linker == "counts":
        return CountLinker.fit(labelled, people)
    from ml.linking.neural import fit_network  # only this needs torch

    is_val = np.random.default_rng(parameters.seed).permutation(len(labelled)) % VALIDATION_EVERY == 0
    splits = TrainingSplits(labelled.take(~is_val), labelled.take(is_val), labelled.anonymous().take(slice(0)), people)
    training = TrainLinkerParameters(method="stulig", transductive=False, seed=parameters.seed)
    return fit_network(splits, training, Reporter(), progress, 0.0)[0].linker
