"""Train the strongest linker: the classifier, rehearsals, and re-rankers that learn from them."""

from itertools import pairwise

import numpy as np
import torch

from ml.contract import Reporter
from ml.linking.best.evidence import Witness
from ml.linking.best.linker import ACROSS_TIME, WITHIN_ONE_TIME, BestLinker
from ml.linking.best.rehearsal import STRANGER, rehearse
from ml.linking.best.teaching import teach
from ml.linking.fitting import History, fit_network
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import FEWEST_TO_CALIBRATE, Calibrated
from ml.linking.splitting import Parts
from ml.progress import Progress
from ml.training.devices import one_thread

ROUNDS = 2  # of rehearsals; who plays a stranger in one sways how sure its re-rankers are
RERANKERS = 3  # in each round


@one_thread()
def fit_best(
    parts: Parts,
    settings: TrainLinkerParameters,
    reporter: Reporter,
    progress: Progress,
    counts_accuracy: float,
    *,
    by_time: bool,
) -> tuple[Calibrated, History]:
    classifier, history = fit_network(parts, settings, reporter, progress.part(0, 0.4), counts_accuracy)

    labelled = parts.train.joined(parts.validation)
    labelled = labelled.take(np.argsort(labelled.table["started"].to_numpy(), kind="stable"))
    torch.manual_seed(settings.seed)
    random, rerankers, answers = np.random.default_rng(settings.seed), [], []
    for start, end in pairwise(np.linspace(0.4, 1, ROUNDS + 1)):
        edges = np.linspace(start, end, RERANKERS + 2)
        rehearsing = progress.part(edges[0], edges[1], "Rehearsing on the labelled trajectories")
        rehearsals = rehearse(labelled, parts.people, by_time=by_time, random=random, progress=rehearsing)
        answers += [it.answers for it in rehearsals]
        for span in pairwise(edges[1:]):
            rerankers.append(teach(rehearsals, random, progress.part(*span, "Training the re-rankers")))

    strangers = np.concatenate(answers) == STRANGER
    reporter.log(f"Rehearsed {len(strangers):,} links, {'across time' if by_time else 'in random folds'}.")
    fewest = min(strangers.sum(), (~strangers).sum()) / ROUNDS
    share = float(strangers.mean()) if fewest >= FEWEST_TO_CALIBRATE else None
    witness, blend = Witness.fit(labelled, parts.people), ACROSS_TIME if by_time else WITHIN_ONE_TIME
    return Calibrated(BestLinker(witness, rerankers, classifier, blend, share)), history
