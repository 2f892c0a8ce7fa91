"""The training loop, the same in each process. The first process also validates, reports and keeps checkpoints."""

import json
import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, distributed, nn

from ml.contract import InputError
from ml.forecasting.lessons import Batch, Lessons
from ml.forecasting.network import Network
from ml.progress import Progress
from ml.training import checkpoints as checkpointing
from ml.training.devices import first_line

CHECKS = 12
AVERAGING = 4  # the running mean of the weights spans about the last 1 / this of the steps so far
COOLDOWN = 0.3  # the last share of a course, in which the learning rate falls to nothing
STEPS_A_SAVE = 20  # training goes on for this many times as long as a checkpoint took
CHECKPOINT_FORMAT = 1
COMPILED_ON = {"cuda"}


@dataclass(frozen=True)
class Course:
    """One of the two pretraining tasks."""

    title: str
    lessons: Lessons
    steps: int
    peak_rate: float
    warmup: int
    dropout: float
    seed: int
    seconds: float | None = None  # the course ends by then, whatever the step
    checkpoint_seconds: float = math.inf

    @property
    def checkpoint_name(self) -> str:
        return f"{self.title.lower()}.safetensors"

    @property
    def fingerprint(self) -> str:
        """Another device may plan another course, in which this one's checkpoints are of no use."""
        return json.dumps([CHECKPOINT_FORMAT, asdict(self.lessons.shape), self.lessons.windows, self.steps])

    def can_resume(self, checkpoint: Path) -> bool:
        with safe_open(checkpoint, "pt") as stored:
            return bool(stored.metadata()["course"] == self.fingerprint)

    def done(self, step: int, seconds: float) -> float:
        return max(step / self.steps, seconds / self.seconds if self.seconds else 0)

    def rate(self, step: int, done: float) -> float:
        """The Transformer's schedule for the step that is about to be taken, counted from 1, and then a cooldown."""
        return self.peak_rate * min(step / self.warmup, (self.warmup / step) ** 0.5) * min(1, (1 - done) / COOLDOWN)


@dataclass
class Record:
    """All of a checkpoint but its tensors."""

    step: int = 0
    seconds: float = 0.0
    best_step: int = 0
    best_loss: float = math.inf
    loss_sum: float = 0.0  # since the last check
    loss_targets: int = 0
    checks: list[dict[str, float]] = field(default_factory=list)


class Learner:
    """Takes steps. Every process draws the whole batch and works on its own share of the windows."""

    def __init__(self, network: Network, course: Course, checkpoint: Path | None) -> None:
        self.network, self.course, self.record = network, course, Record()
        self.optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), eps=1e-9, fused=True)
        self.average = deepcopy(network).requires_grad_(False)
        self.best: dict[str, Tensor] = {}
        if checkpoint:
            self.record = Record(**json.loads(checkpointing.restore(self, checkpoint)["record"]))
        self.rank, self.processes = 0, 1
        if distributed.is_initialized():
            self.rank, self.processes = distributed.get_rank(), distributed.get_world_size()
        is_compiled = network.device.type in COMPILED_ON and network.shape.method == "pmt"
        self.compile_problem = self._compile() if is_compiled else ""
        self.shared = nn.parallel.DistributedDataParallel(network) if distributed.is_initialized() else network

    def _compile(self) -> str:
        """Why it cannot be done. Each pass is built at its first use, so both are tried before ranks depend on them."""
        try:
            self.network.compile_training()
            self._loss(self.network, self.course.lessons.batch(np.random.default_rng(0))).backward()
        except Exception as error:  # one that is not the compiler's comes again at the first step
            self.network.uncompile()
            return first_line(getattr(error, "inner_exception", error))
        return ""

    def _loss(self, network: nn.Module, batch: Batch) -> Tensor:
        share = (torch.from_numpy(each[self.rank :: self.processes]).to(self.network.device) for each in batch)
        with self.network.precision():
            return network.train()(*share)

    @property
    def done(self) -> float:
        return self.course.done(self.record.step, self.record.seconds)

    def run(self, after_step: Callable[[], None] = lambda: None) -> None:
        began = None
        while self.done < 1:
            loss, targets = self.step()
            began = began or time.monotonic() - self.record.seconds  # not before, since the first step warms up
            totals = torch.tensor([loss, (time.monotonic() - began) / self.processes], device=self.network.device)
            if self.processes > 1:
                distributed.all_reduce(totals)  # one clock for all, or they would stop at different steps
            loss, self.record.seconds = totals.tolist()
            if not math.isfinite(loss):
                raise InputError("The training diverged. Lower the learning rate, or lengthen the warm-up.")
            self.record.loss_sum += loss
            self.record.loss_targets += targets
            after_step()

    def step(self) -> tuple[float, int]:
        """This process's summed loss, and the targets of the whole batch."""
        course = self.course
        self.optimizer.param_groups[0]["lr"] = course.rate(self.record.step + 1, self.done)
        self.record.step += 1
        random = np.random.default_rng([course.seed, course.lessons.shape.two_way, self.record.step])
        batch = course.lessons.batch(random)
        torch.manual_seed(int(random.integers(2**62)) + self.rank)  # for dropout
        loss, total = self._loss(self.shared, batch), int((batch.targets >= 0).sum())
        self.optimizer.zero_grad()
        (loss * self.processes / max(total, 1)).backward()  # the processes' gradients are averaged
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.optimizer.step()
        with torch.no_grad():
            for mean, weights in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(weights, AVERAGING / (AVERAGING + self.record.step - 1))
        return loss.item(), total

    def save(self, file: Path) -> None:
        texts = {"course": self.course.fingerprint, "record": json.dumps(asdict(self.record))}
        checkpointing.save(self, file, texts)


Validate = Callable[[Network], tuple[float, dict[str, float]]]  # the loss, and accuracies by the name of their line


class Supervisor:
    """Leads a learner through its course, and leaves it with the weights that did best in validation."""

    def __init__(self, learner: Learner, validate: Validate, progress: Progress) -> None:
        self.learner, self.validate, self.progress = learner, validate, progress
        self.reporter, self.course = progress.reporter, learner.course
        self.next_save = time.monotonic() + self.course.checkpoint_seconds

    def run(self) -> Record:
        record = self.learner.record
        if problem := self.learner.compile_problem:
            self.reporter.log(
                f"{self.course.title}: training uncompiled, which is slower. torch.compile needs a C compiler and "
                f"Python's headers, and failed with: {problem}"
            )
        if record.step:
            self.reporter.log(f"{self.course.title}: going on from the checkpoint at step {record.step:,}.")
            for check in record.checks:
                self._chart(check)
        else:
            self._keep_if_best(self.validate(self.learner.average)[0])  # a saved model may be best left as it is
        self.learner.run(self._after_step)
        self.learner.network.load_state_dict(self.learner.best)
        return record

    def _after_step(self) -> None:
        record, done = self.learner.record, min(self.learner.done, 1)
        self.progress(done)
        if done == 1 or done >= (len(record.checks) + 1) / CHECKS:
            loss, accuracies = self.validate(self.learner.average)
            self._keep_if_best(loss)
            training = record.loss_sum / max(record.loss_targets, 1)
            record.checks.append({"step": record.step, "training": training, "validation": loss, **accuracies})
            record.loss_sum, record.loss_targets = 0.0, 0
            self._chart(record.checks[-1])
        is_long = record.seconds >= self.course.checkpoint_seconds
        if (began := time.monotonic()) >= self.next_save or (done == 1 and is_long):
            with TemporaryDirectory() as folder:
                self.learner.save(file := Path(folder) / self.course.checkpoint_name)
                self.reporter.checkpoint(file)
            now = time.monotonic()
            self.next_save = now + max(self.course.checkpoint_seconds, STEPS_A_SAVE * (now - began))

    def _keep_if_best(self, loss: float) -> None:
        record = self.learner.record
        if loss <= record.best_loss:
            record.best_step, record.best_loss = record.step, loss
            weights = self.learner.average.state_dict()
            self.learner.best = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

    def _chart(self, check: dict[str, float]) -> None:
        lines = dict(check)
        step = int(lines.pop("step"))
        losses = {"Training": lines.pop("training"), "Validation": lines.pop("validation")}
        self.reporter.metric(f"{self.course.title} loss", step, losses, unit="Step")
        self.reporter.metric(f"{self.course.title} accuracy", step, lines, unit="Step")
