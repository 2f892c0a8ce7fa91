"""The strongest linker, put together."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save
from scipy.special import log_softmax
from torch import nn

from ml.contract import Reporter
from ml.linking.best.evidence import Case, Witness
from ml.linking.best.features import Habits
from ml.linking.best.rehearsal import STRANGER, rehearse
from ml.linking.best.reranker import Reranker
from ml.linking.best.teaching import teach
from ml.linking.counts import CountLinker
from ml.linking.neural import History, NeuralLinker, fit_network
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.ranking import FEWEST_TO_CALIBRATE, CalibratedLinker, Temperature
from ml.linking.splits import TrainingSplits
from ml.progress import Progress
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.devices import one_thread

DESCRIPTION_FILE = "best.json"
HABITS_FILE = "habits.parquet"
RERANKERS_FILE = "rerankers.safetensors"


class Blend(NamedTuple):
    """The mean of two probabilities' square roots, squared: unlike in a product, neither has a veto."""

    classifier_weight: float
    classifier_sharpness: float
    sharpness: float

    def of(self, by_reranker: np.ndarray, by_classifier: np.ndarray) -> np.ndarray:
        first = log_softmax(by_reranker, axis=1) / 2 + np.log(1 - self.classifier_weight)
        second = log_softmax(self.classifier_sharpness * by_classifier, axis=1) / 2 + np.log(self.classifier_weight)
        return 2 * self.sharpness * np.logaddexp(first, second)


# Blending makes both less sure than they have reason to be. Across time, habits drift and use up most of that doubt.
ACROSS_TIME, WITHIN_ONE_TIME = Blend(0.2, 1.1, 1.0), Blend(0.3, 1.3, 1.1)


@dataclass(frozen=True)
class BestLinker:
    witness: Witness
    rerankers: list[Reranker]
    classifier: CalibratedLinker
    blend: Blend
    stranger_share: float | None  # of the rehearsed trajectories; None if too few to learn from

    @classmethod
    def load(cls, folder: Path) -> Self:
        description, counts = json.loads((folder / DESCRIPTION_FILE).read_text()), CountLinker.load(folder)
        rerankers = [Reranker(*features) for features in description["rerankers"]]
        nn.ModuleList(rerankers).load_state_dict(load_file(folder / RERANKERS_FILE))
        return cls(
            Witness(counts, Habits(pd.read_parquet(folder / HABITS_FILE), len(counts.people))),
            rerankers,
            CalibratedLinker(NeuralLinker.load(folder), Temperature(**description["classifier_temperature"])),
            Blend(**description["blend"]),
            description["stranger_share"],
        )

    def save(self, folder: Path) -> None:
        description = {
            "rerankers": [reranker.features for reranker in self.rerankers],
            "classifier_temperature": self.classifier.temperature._asdict(),
            "blend": self.blend._asdict(),
            "stranger_share": self.stranger_share,
        }
        (folder / DESCRIPTION_FILE).write_text(json.dumps(description, indent=2))
        (folder / RERANKERS_FILE).write_bytes(save(nn.ModuleList(self.rerankers).state_dict()))
        self.witness.habits.records.to_parquet(folder / HABITS_FILE)
        self.witness.counts.save(folder)
        self.classifier.linker.save(folder)

    @property
    def venues(self) -> Venues:
        return self.witness.counts.venues

    @one_thread()
    @torch.inference_mode()
    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        case = self.witness.case(trajectories)
        verdicts = [reranker(case.evidence) for reranker in self.rerankers]
        shortlisted = torch.stack([it.candidates.log_softmax(dim=1) for it in verdicts]).mean(dim=0).numpy()
        logits = self.classifier.linker.log_scores(trajectories)
        by_classifier = self.classifier.temperature.apply(logits, trajectories.lengths)
        scores = self.blend.of(_over_everyone(shortlisted, case), by_classifier)
        if self.stranger_share is None:
            return scores
        log_odds = torch.stack([it.stranger for it in verdicts]).mean(dim=0).numpy()
        return np.column_stack([scores, log_odds - np.log(self.stranger_share / (1 - self.stranger_share))])

    def reasons(self, trajectories: Trajectories, people: np.ndarray) -> pd.DataFrame:
        return self.witness.habits.reasons(trajectories, people)


def _over_everyone(shortlisted: np.ndarray, case: Case) -> np.ndarray:
    """The people off the shortlist share the re-ranker's last probability as the counts would have it."""
    scores = case.by_counts.copy()
    if case.shortlists.shape[1] < scores.shape[1]:
        np.put_along_axis(scores, case.shortlists, -np.inf, axis=1)
        scores = log_softmax(scores, axis=1) + shortlisted[:, -1:]
    np.put_along_axis(scores, case.shortlists, shortlisted[:, :-1], axis=1)
    return scores


ROUNDS = 2  # of rehearsals; who plays a stranger in one sways how sure its re-rankers are
RERANKERS = 3  # in each round


@one_thread()
def fit_best(
    parts: TrainingSplits,
    settings: TrainLinkerParameters,
    reporter: Reporter,
    progress: Progress,
    counts_accuracy: float,
    *,
    by_time: bool,
) -> tuple[CalibratedLinker, History]:
    classifier, history = fit_network(parts, settings, reporter, progress.part(0, 0.4), counts_accuracy)

    labelled = parts.train.concat(parts.validation)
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
    return CalibratedLinker(BestLinker(witness, rerankers, classifier, blend, share)), history
