"""A trained network as a linker."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save

from ml.contract import InputError, Reporter
from ml.linking.batches import Batch, Batcher
from ml.linking.cbow import venue_vectors
from ml.linking.methods import architecture, new_network, stored_architecture
from ml.linking.parameters import METHOD_LABELS, TrainLinkerParameters
from ml.linking.ranking import CalibratedLinker, calibrate, predict_with_ranks
from ml.linking.shortlist import Regions
from ml.linking.splits import TrainingSplits
from ml.linking.trainer import Lesson, Trainer
from ml.metrics.divergence import DURATION_BINS, duration_bins, jsd
from ml.progress import Progress
from ml.stulig.model import Network, SemiSupervisedVAE
from ml.stulig.sample import TrajectorySampler
from ml.stulig.timing import HOUR, HOURS, TimeSampler
from ml.traces.trajectories import Trajectories
from ml.traces.venues import Venues
from ml.training.devices import best_device, device_name, one_thread

WEIGHTS_FILE = "weights.safetensors"
ARCHITECTURE_FILE = "architecture.json"
VENUES_FILE = "venues.parquet"


@dataclass(frozen=True)
class NeuralLinker:
    network: Network
    venues: Venues  # in the decoder's order

    @classmethod
    def load(cls, folder: Path) -> Self:
        network = new_network(stored_architecture(json.loads((folder / ARCHITECTURE_FILE).read_text())))
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(network.to(best_device()), Venues(pd.read_parquet(folder / VENUES_FILE)))

    def save(self, folder: Path) -> None:
        (folder / ARCHITECTURE_FILE).write_text(json.dumps(asdict(self.network.shape), indent=2))
        (folder / WEIGHTS_FILE).write_bytes(save({name: it.cpu() for name, it in self.network.state_dict().items()}))
        self.venues.table.to_parquet(folder / VENUES_FILE)

    def batcher(self, trajectories: Trajectories) -> Batcher:
        return Batcher(trajectories, self.venues, self.network.device)

    @one_thread()
    @torch.inference_mode()
    def log_scores(self, trajectories: Trajectories) -> np.ndarray:
        """The logits of q(u | T), over all people: the shortlist serves training only."""
        scores = np.empty((len(trajectories), self.network.shape.people), np.float32)
        for rows, batch in self._batches(trajectories):
            scores[rows] = self.network.classifier(batch).cpu().numpy()
        return scores

    @one_thread()
    @torch.inference_mode()
    def latents(self, trajectories: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """The mean of z2 for the likeliest person, and the component of the prior that explains it best."""
        assert isinstance(self.network, SemiSupervisedVAE)
        z2 = np.empty((len(trajectories), self.network.sizes[1]), np.float32)
        component = np.empty(len(trajectories), np.int32)
        for rows, batch in self._batches(trajectories):
            logits = self.network.classifier(batch)
            no_noise = torch.zeros(len(rows), sum(self.network.sizes), device=self.network.device)
            latents = self.network.infer(batch, logits.argmax(dim=1, keepdim=True), no_noise)
            z2[rows] = latents.z2[:, 0].cpu().numpy()
            component[rows] = latents.log_components[:, 0].argmax(dim=-1).cpu().numpy()
        return z2, component

    def _batches(self, trajectories: Trajectories) -> Iterator[tuple[np.ndarray, Batch]]:
        self.network.eval()
        batcher = self.batcher(trajectories)
        for rows in batcher.group(np.arange(len(batcher)), most_trajectories=512, most_records=4096):
            yield rows, batcher.batch(rows)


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
    parts: TrainingSplits,
    settings: TrainLinkerParameters,
    reporter: Reporter,
    progress: Progress,
    counts_accuracy: float,
) -> tuple[CalibratedLinker, History]:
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
    hidden = parts.unlabelled.concat(parts.validation.anonymous()) if len(parts.unlabelled) else parts.unlabelled
    lesson = _lesson(parts.train, hidden, parts.people, linker, settings)
    truth = parts.validation.labels(parts.people)
    next_save = 0.0
    label = "Classifier alone" if settings.method == "best" else METHOD_LABELS[settings.method]
    decodes = isinstance(network, SemiSupervisedVAE)
    convergence = Convergence(linker, parts.train, parts.validation, parts.people) if decodes else None
    while (epoch := trainer.epochs + 1) <= settings.epochs and not history.has_stalled():
        run_epoch(lesson, epoch - 1, f"Epoch {epoch} of at most {settings.epochs}")
        _, ranks = predict_with_ranks(linker, parts.validation, truth, len(parts.people))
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
    lesson = _lesson(parts.train.concat(parts.validation), parts.unlabelled, parts.people, linker, settings)
    for done in range(closing):
        run_epoch(lesson, settings.epochs + done, "Adding the validation part")
    return calibrated, history


def _new_network(parts: TrainingSplits, settings: TrainLinkerParameters, progress: Progress) -> tuple[Network, Venues]:
    seen = parts.train.concat(parts.validation).anonymous().concat(parts.unlabelled)
    venues = Venues.from_trajectories(seen, most=MOST_VENUES)
    shape = architecture(settings, len(venues), len(parts.people))
    venues = venues.in_districts(shape.district_size)
    network = new_network(shape)
    vectors = venue_vectors(venues.encode(seen), seen.trajectory_index, len(venues), shape.venue_width, progress)
    network.embed.venue.weight.data[1:] = vectors
    if isinstance(network, SemiSupervisedVAE):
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


MOST_RECORDS = 10_000
NAMES = ("place_time", "place_duration")


class Convergence:
    """It samples in place of some training trajectories, so that those give the floor at the same size."""

    def __init__(self, linker: NeuralLinker, train: Trajectories, validation: Trajectories, people: pd.Index) -> None:
        rows = np.random.default_rng(0).permutation(len(train))
        model = train.take(rows[np.cumsum(train.lengths[rows]) <= MOST_RECORDS])
        self.people, self.lengths = model.labels(people), model.lengths
        assert isinstance(linker.network, SemiSupervisedVAE)
        self.sampler = TrajectorySampler(linker.network, TimeSampler.fit(train))
        both = model.concat(validation)
        # Venues outside the vocabulary stay apart, as they do in a comparison.
        ids = linker.venues.ids.append(pd.Index(both.records["venue"])).unique()
        floor, self.truth = (
            _tables(ids.get_indexer(part.records["venue"]), part.hours, part.gaps) for part in (model, validation)
        )
        self.floor = {f"floor_{name}": value for name, value in self._divergences(floor).items()}

    def measure(self) -> dict[str, float]:
        venues, times = self.sampler.sample(self.people, self.lengths, np.random.default_rng(0))
        gaps = np.diff(times, append=0).astype(float)
        gaps[self.lengths.cumsum() - 1] = np.nan
        return self._divergences(_tables(venues, times // HOUR % HOURS, gaps)) | self.floor

    def _divergences(self, tables: list[np.ndarray]) -> dict[str, float]:
        return {name: jsd(ours, truth) or 0.0 for name, ours, truth in zip(NAMES, tables, self.truth, strict=True)}


def _tables(venues: np.ndarray, hours: np.ndarray, gaps: np.ndarray) -> list[np.ndarray]:
    return [venues * HOURS + hours, venues * DURATION_BINS + duration_bins(gaps)]
