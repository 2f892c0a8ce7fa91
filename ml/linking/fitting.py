"""Train a network: venue vectors, epochs until validation stops improving, then a few more with that part."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from ml.contract import InputError, Reporter
from ml.linking.cbow import venue_vectors
from ml.linking.convergence import Convergence
from ml.linking.methods import architecture, new_network
from ml.linking.network import Autoencoder, Network
from ml.linking.neural import NeuralLinker
from ml.linking.parameters import METHOD_LABELS, TrainLinkerParameters
from ml.linking.ranking import Calibrated, calibrate, firsts_and_ranks
from ml.linking.shortlist import Regions
from ml.linking.splitting import Parts
from ml.linking.trainer import Lesson, Trainer
from ml.progress import Progress
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.devices import best_device, device_name, one_thread

MOST_VENUES = 100_000
PATIENCE = 6  # epochs
TOLERANCE = 0.005  # of the mean reciprocal rank
CLOSING_EPOCHS = 4
CHECKPOINT = "linker.safetensors"
CHECKPOINT_SECONDS = 30


@dataclass
class History:
    closing_epochs: int
    best_epoch: int = 0
    seconds: list[float] = field(default_factory=list)  # of the gradient steps of each epoch
    divergences: list[dict[str, float]] = field(default_factory=list)  # after each epoch but the closing ones
    scores: list[float] = field(default_factory=list)  # likewise
    points: list[tuple[str, int, dict[str, float]]] = field(default_factory=list)  # of the live charts

    def has_stalled(self) -> bool:
        return bool(self.scores) and bool(np.argmax(self.scores) < len(self.scores) - PATIENCE)

    def summary(self) -> dict[str, float]:
        return {
            "epochs": len(self.seconds) - self.closing_epochs,
            "best_epoch": self.best_epoch,
            "closing_epochs": self.closing_epochs,
            "epoch_seconds": float(np.median(self.seconds)),
        }


@one_thread()
def fit_network(
    parts: Parts, settings: TrainLinkerParameters, reporter: Reporter, progress: Progress, counts_accuracy: float
) -> tuple[Calibrated, History]:
    if not len(parts.validation):
        raise InputError(
            "Nobody has two trajectories in training, so none can be set aside to decide when to stop. "
            "Lower 'Test share', use a data set with more records, or choose the count linker."
        )
    device = best_device()
    reporter.device(device_name(device))
    torch.manual_seed(settings.seed)
    network, venues = _new_network(parts, settings, progress.part(0, 0.03, "Learning venue vectors"))
    reporter.log(f"{len(venues):,} venues, {sum(it.numel() for it in network.parameters()):,} weights.")
    trainer = Trainer(network.to(device), settings)
    linker = NeuralLinker(trainer.average, venues)
    closing = min(CLOSING_EPOCHS, settings.epochs)
    history = History(closing)
    if checkpoint := reporter.last_checkpoint(CHECKPOINT):
        history = History(**trainer.restore(checkpoint))
        reporter.log(f"Going on after epoch {trainer.epochs}.")
        for point in history.points:
            reporter.metric(*point)

    def chart(title: str, values: dict[str, float]) -> None:
        history.points.append((title, trainer.epochs, values))
        reporter.metric(*history.points[-1])

    def run_epoch(lesson: Lesson, slot: int, stage: str) -> None:
        edges = np.linspace(0.03, 1, settings.epochs + closing + 1)
        started = time.perf_counter()
        losses = trainer.run_epoch(lesson, progress.part(edges[slot], edges[slot + 1], stage))
        history.seconds.append(time.perf_counter() - started)
        chart("Loss", losses)

    # The validation part stands in for the test part, so it is unlabelled data exactly when that is.
    hidden = parts.unlabelled.joined(parts.validation.anonymous()) if len(parts.unlabelled) else parts.unlabelled
    lesson = _lesson(parts.train, hidden, parts.people, linker, settings)
    truth = parts.validation.labels(parts.people)
    next_save = 0.0
    label = "Classifier alone" if settings.method == "best" else METHOD_LABELS[settings.method]
    decodes = isinstance(network, Autoencoder)
    convergence = Convergence(linker, parts.train, parts.validation, parts.people) if decodes else None
    while (epoch := trainer.epochs + 1) <= settings.epochs and not history.has_stalled():
        run_epoch(lesson, epoch - 1, f"Epoch {epoch} of at most {settings.epochs}")
        _, ranks = firsts_and_ranks(linker, parts.validation, truth, len(parts.people))
        accuracies = {label: float((ranks == 1).mean()), "Count linker": counts_accuracy}
        chart("Validation accuracy", accuracies)
        if convergence:
            history.divergences.append({"epoch": epoch, **convergence.measure()})
        # The mean reciprocal rank moves with accuracy, and is steadier on a few hundred trajectories.
        history.scores.append(float((1 / ranks).mean()))
        # Among epochs that link equally well, the latest has the best decoder.
        if history.scores[-1] >= max(history.scores) - (TOLERANCE if decodes else 0):
            trainer.keep_as_best()
            history.best_epoch = epoch
        if time.monotonic() >= next_save:
            with TemporaryDirectory() as folder:
                trainer.save(file := Path(folder) / CHECKPOINT, asdict(history))
                reporter.checkpoint(file)
            next_save = time.monotonic() + CHECKPOINT_SECONDS

    trainer.restart_from_best()
    calibrated = calibrate(linker, parts.validation, truth, len(parts.people))
    reporter.log(f"Epoch {history.best_epoch} is kept. Going on from it, with the validation part's people revealed.")
    lesson = _lesson(parts.train.joined(parts.validation), parts.unlabelled, parts.people, linker, settings)
    for done in range(closing):
        run_epoch(lesson, settings.epochs + done, "Adding the validation part")
    return calibrated, history


def _new_network(parts: Parts, settings: TrainLinkerParameters, progress: Progress) -> tuple[Network, Venues]:
    seen = parts.train.joined(parts.validation).anonymous().joined(parts.unlabelled)
    venues = Venues.visited_in(seen, most=MOST_VENUES)
    shape = architecture(settings, len(venues), len(parts.people))
    venues = venues.in_districts(shape.district_size)
    network = new_network(shape)
    vectors = venue_vectors(venues.find(seen), seen.owners, len(venues), shape.venue_width, progress)
    network.embed.venue.weight.data[1:] = vectors
    if isinstance(network, Autoencoder):
        trajectories = np.bincount(parts.train.labels(parts.people), minlength=len(parts.people)) + 1
        network.log_prior.copy_(torch.from_numpy(np.log(trajectories / trajectories.sum())))
    return network, venues


def _lesson(
    labelled: Trajectories,
    hidden: Trajectories,
    people: pd.Index,
    linker: NeuralLinker,
    settings: TrainLinkerParameters,
) -> Lesson:
    labels = labelled.labels(people)
    lesson = Lesson(linker.batcher(labelled), labels)
    if settings.has_unlabelled_term and len(hidden):
        lesson.unlabelled = linker.batcher(hidden)
        if settings.shortlists_by_region:
            regions = Regions(labelled, labels, len(people), settings.region_metres)
            lesson.shortlists = regions.shortlists(hidden, settings.shortlist_size)
        elif settings.shortlist:  # an empty list takes the classifier's favourites, which tell TULVAE nothing new
            lesson.shortlists = np.full((len(hidden), min(settings.shortlist_size, len(people))), -1)
    return lesson
