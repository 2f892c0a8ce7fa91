"""Next-location training, and then masked imputation from its weights."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from ml.forecasting.baseline_names import DESCRIPTIONS
from ml.forecasting.baselines import nearest_known
from ml.forecasting.guessing import Guesses, guess
from ml.forecasting.lessons import Lessons
from ml.forecasting.model import Model
from ml.forecasting.network import Network
from ml.forecasting.parallel import fit
from ml.forecasting.parameters import TrainPmtParameters
from ml.forecasting.planning import IMPUTATION_STEPS, Plan
from ml.forecasting.sequences import Sequences
from ml.forecasting.shapes import Shape
from ml.forecasting.splitting import Parts
from ml.forecasting.trainer import Course, Record, Validate
from ml.progress import Progress

LONGEST_WARMUP = 1000
VALIDATION_MASK = 0.7
FINE_TUNING_RATE = 0.25  # of the usual one, unless a rate is given


@dataclass(frozen=True)
class Pretraining:
    settings: TrainPmtParameters
    plan: Plan
    parts: Parts
    vocabulary: pd.DataFrame
    device: torch.device
    processes: int
    saved: Model | None = None  # to fine-tune

    def predictor(self, progress: Progress) -> tuple[Network, Record]:
        sequences = self._validation_part()
        wanted = sequences.predictable
        stay = float((sequences.codes == sequences.previous)[wanted].mean())

        def validate(network: Network) -> tuple[float, dict[str, float]]:
            return _verdict(guess(network, sequences, wanted), DESCRIPTIONS["stay"][0], stay)

        course = self._course("Next-location", self.plan.shape, self.plan.steps, self.plan.seconds)
        return self._fit(course, self.saved.predictor if self.saved else None, validate, progress)

    def imputer(self, predictor: Network, progress: Progress) -> tuple[Network, Record]:
        sequences = self._validation_part()
        draws = np.random.default_rng(self.settings.seed).random(len(sequences.codes))
        hidden = sequences.known & (draws <= max(VALIDATION_MASK, draws[sequences.known].min()))
        shown = sequences.without(hidden)
        nearest = float((nearest_known(shown, hidden) == sequences.codes[hidden]).mean())

        def validate(network: Network) -> tuple[float, dict[str, float]]:
            return _verdict(guess(network, shown, hidden, sequences.codes), DESCRIPTIONS["nearest"][0], nearest)

        seconds = self.plan.seconds and self.plan.seconds * IMPUTATION_STEPS
        shape = replace(self.plan.shape, two_way=True)
        course = self._course("Imputation", shape, self.plan.imputation_steps, seconds)
        return self._fit(course, self.saved.imputer if self.saved else predictor, validate, progress)

    def _validation_part(self) -> Sequences:
        return self.parts.validation.at_most(self.plan.validation_slots, self.settings.seed)

    def _course(self, title: str, shape: Shape, steps: int, seconds: float | None) -> Course:
        settings = self.settings
        return Course(
            title,
            Lessons(self.parts.train, shape, self.plan.windows, self.vocabulary["people"].to_numpy()),
            steps,
            self.plan.peak_rate * (FINE_TUNING_RATE if self.saved and not settings.learning_rate else 1),
            settings.warmup_steps or min(max(steps // 10, 1), LONGEST_WARMUP),
            settings.dropout,
            settings.seed,
            seconds,
            settings.checkpoint_seconds,
        )

    def _fit(
        self, course: Course, source: Network | None, validate: Validate, progress: Progress
    ) -> tuple[Network, Record]:
        torch.manual_seed(course.seed)
        network = Network(course.lessons.shape, course.dropout)
        # Starting from the zones' popularity leaves the embedding free to learn how they differ.
        visits = torch.tensor(self.vocabulary["visits"].to_numpy() + 1)
        network.popularity.data.copy_((visits / visits.sum()).log())
        if source:
            inherit(network, source)
        return network.to(self.device), fit(network, course, validate, progress, self.processes)


def inherit(network: Network, source: Network) -> None:
    """Take every weight that fits. A larger vocabulary keeps its new rows, and a two-way recurrence its new half."""
    own = network.state_dict()
    for name, weights in source.state_dict().items():
        if name in own and own[name].shape[1:] == weights.shape[1:]:
            own[name][: len(weights)].copy_(weights)


def _verdict(guesses: Guesses, baseline: str, baseline_accuracy: float) -> tuple[float, dict[str, float]]:
    # With no zone in the vocabulary, all checks tie, and the last weights are kept.
    losses = guesses.losses[~np.isnan(guesses.losses)]
    accuracies = {"Validation": float((guesses.ranks == 1).mean()), baseline: baseline_accuracy}
    return float(losses.sum() / max(len(losses), 1)), accuracies
