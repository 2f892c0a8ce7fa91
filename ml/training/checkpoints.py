"""A training's whole state in one safetensors file, so that it can resume after an interruption."""

import json
import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ml.contract import Reporter
from ml.training.optim import TrainState

# Part of a checkpoint's file name, so that a job that an upgrade interrupts finds none of another layout.
CHECKPOINT_FORMAT = 2
TRAIN_TO_SAVE_RATIO = 20  # training goes on for at least this many times as long as the last save took


def save_checkpoint(state: TrainState[Any], file: Path, metadata: dict[str, Any]) -> None:
    """``metadata`` is whatever else the trainer needs to resume, and is stored as JSON."""
    groups = {"model": state.model.state_dict(), "averaged": state.averaged.state_dict(), "best": state.best_weights}
    groups |= state.optimizer.state_dict()["state"]  # by the number of the parameter
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    save_file(tensors, file, {"metadata": json.dumps(metadata)})


def load_checkpoint(state: TrainState[Any], file: Path) -> dict[str, Any]:
    """Restores ``state`` in place, and returns the metadata."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_file(file).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    state.model.load_state_dict(groups.pop("model"))
    state.averaged.load_state_dict(groups.pop("averaged"))
    state.best_weights = groups.pop("best", {})
    moments = {int(parameter): tensors for parameter, tensors in groups.items()}
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
    return read_metadata(file)


def read_metadata(file: Path) -> dict[str, Any]:
    with safe_open(file, "pt") as stored:
        return dict(json.loads(stored.metadata()["metadata"]))


def get_rng_state(rng: np.random.Generator, device: torch.device) -> list[Any]:
    """The state of ``rng`` and of torch's own generators, as JSON."""
    generators = [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if device.type == "cuda" else [])]
    return [rng.bit_generator.state, *(state.tolist() for state in generators)]


def set_rng_state(rng: np.random.Generator, device: torch.device, state: list[Any]) -> None:
    rng.bit_generator.state, cpu_state, *cuda_state = state
    torch.set_rng_state(torch.ByteTensor(cpu_state))
    if cuda_state and device.type == "cuda":  # a training may resume on another kind of device
        torch.cuda.set_rng_state(torch.ByteTensor(cuda_state[0]))


class Checkpointer:
    """Hands a training's checkpoints to the job's reporter, no more often than every ``interval`` seconds."""

    def __init__(self, reporter: Reporter, name: str, interval: float) -> None:
        self.reporter, self.interval = reporter, interval
        self.file_name = f"{name}.v{CHECKPOINT_FORMAT}.safetensors"
        self._next_save = -math.inf

    def last(self) -> Path | None:
        """The checkpoint that an earlier attempt of the job left."""
        return self.reporter.last_checkpoint(self.file_name)

    def start_interval(self) -> None:
        """Without this, the first checkpoint is due at once."""
        self._next_save = time.monotonic() + self.interval

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, state: TrainState[Any], metadata: dict[str, Any]) -> None:
        started = time.monotonic()
        with TemporaryDirectory() as folder:
            save_checkpoint(state, file := Path(folder) / self.file_name, metadata)
            self.reporter.checkpoint(file)
        now = time.monotonic()
        self._next_save = now + max(self.interval, TRAIN_TO_SAVE_RATIO * (now - started))
