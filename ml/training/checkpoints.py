"""A training's tensors in one safetensors file, so that it can go on after an interruption."""

from pathlib import Path
from typing import Protocol

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer


class Learning(Protocol):
    best: dict[str, Tensor]

    @property
    def network(self) -> nn.Module: ...

    @property
    def average(self) -> nn.Module: ...

    @property
    def optimizer(self) -> Optimizer: ...


def save(learning: Learning, file: Path, texts: dict[str, str]) -> None:
    groups = {"weights": learning.network.state_dict(), "average": learning.average.state_dict(), "best": learning.best}
    groups |= learning.optimizer.state_dict()["state"]
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    save_file(tensors, file, texts)


def restore(learning: Learning, file: Path) -> dict[str, str]:
    """Returns the texts that were saved with it."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_file(file).items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor.clone()
    learning.network.load_state_dict(groups.pop("weights"))
    learning.average.load_state_dict(groups.pop("average"))
    learning.best = groups.pop("best")
    state = {int(number): moments for number, moments in groups.items()}
    learning.optimizer.load_state_dict(learning.optimizer.state_dict() | {"state": state})
    with safe_open(file, "pt") as stored:
        return dict(stored.metadata())
