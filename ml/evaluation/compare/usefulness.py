"""The paper's T1, T2 and T3 (section V-B): linking with generated trajectories, beside linking with real ones."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from ml.contract import Reporter
from ml.evaluation.compare.sides import Sides
from ml.evaluation.parameters import CompareParameters
from ml.linking.counts import CountLinker
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import Linker, predict_with_ranks
from ml.linking.splits import TrainingSplits, trajectory_counts
from ml.metrics.intervals import clustered_difference, clustered_mean
from ml.progress import Progress
from ml.traces.trajectories import Trajectories
from ml.traces.venues import fill_missing_venues

FEWEST_TRAJECTORIES = 20
VALIDATING = 10  # one trajectory in this many


def score_usefulness(
    sides: Sides,
    levelled: tuple[Trajectories, Trajectories],
    settings: CompareParameters,
    progress: Progress,
) -> dict[str, Any] | None:
    """T1 and its real counterpart take the ``levelled`` parts, and the other tests the whole ones."""
    assert sides.trained
    people = trajectory_counts(sides.trained.table["person"]).index
    trained, held_out, synthetic, *halved = (
        fill_missing_venues(part.take(part.labels(people) >= 0))
        for part in (sides.trained, sides.real, sides.synthetic, *levelled)
    )
    (early, late), (first, second) = map(_halves, halved)
    if len(people) < 2 or min(map(len, (late, second, held_out))) < FEWEST_TRAJECTORIES:
        return None
    trials = [
        (trained, {"real": held_out, "recognised": synthetic}),
        (early, {"real_halves": late}),
        (first, {"t1": second}),
        (trained.concat(first), {"t2": held_out.concat(second)}),
        (trained.concat(synthetic), {"t3": held_out}),
        (synthetic, {"replaced": held_out}),
    ]
    rows, hits = {}, {}
    # In trajectories. The count linker's time goes into testing, and a network's into training.
    passes = 0.1 if settings.linker == "counts" else 50
    total, done = sum(passes * len(lessons) + sum(map(len, tests.values())) for lessons, tests in trials), 0.0

    def next_part(work: float) -> Progress:
        nonlocal done
        return progress.part(done / total, (done := done + work) / total)

    for lessons, tests in trials:
        linker = _fit(lessons, people, settings, next_part(passes * len(lessons)))
        for name, test in tests.items():
            truth = test.labels(people)
            firsts, ranks = predict_with_ranks(linker, test, truth, len(people), next_part(len(test)))
            hits[name] = ranks == 1
            rows[name] = {
                "trajectories": len(test),
                "acc_at_1": clustered_mean(hits[name].astype(float), truth),
                "acc_at_5": float((ranks <= 5).mean()),
                "macro_f1": float(f1_score(truth, firsts, labels=np.unique(truth), average="macro")),
                "commonest": float((truth == 0).mean()),
            }
    for name in ("t3", "replaced"):
        rows[name]["lead"] = clustered_difference(hits[name], hits["real"], held_out.labels(people))
    return {"linker": settings.linker, "people": len(people), "rows": rows}


def _halves(part: Trajectories) -> tuple[Trajectories, Trajectories]:
    by_person = part.table.groupby("person")
    is_early = by_person.cumcount() < by_person["kept"].transform("size") / 2
    return part.take(is_early), part.take(~is_early)


def _fit(lessons: Trajectories, people: pd.Index, settings: CompareParameters, progress: Progress) -> Linker:
    if settings.linker == "counts":
        return CountLinker.fit(lessons, people)
    from ml.linking.neural import fit_network  # only this needs torch

    validates = np.random.default_rng(settings.seed).permutation(len(lessons)) % VALIDATING == 0
    parts = TrainingSplits(
        lessons.take(~validates), lessons.take(validates), lessons.anonymous().take(slice(0)), people
    )
    training = TrainLinkerParameters(method="stulig", transductive=False, seed=settings.seed)
    return fit_network(parts, training, Reporter(), progress, 0.0)[0].linker
