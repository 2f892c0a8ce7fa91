"""Learning-rate schedules, the optimizer's step, and the moving average of the weights."""

from collections.abc import Sequence
from functools import partial
from typing import Generic, TypeVar, cast

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.swa_utils import AveragedModel

ModelT = TypeVar("ModelT", bound=nn.Module)


# The schedules are plain functions, so a checkpoint holds no scheduler's state. torch.optim.lr_scheduler counts steps
# or epochs alone, and cannot follow a time budget.
def exponential_lr(initial_lr: float, decay: float, epoch: int) -> float:
    """Epochs count from 0."""
    return initial_lr * decay**epoch


def inverse_sqrt_lr(peak_lr: float, warmup_steps: int, step: int) -> float:
    """The Transformer's schedule: a linear warm-up, then a fall with the root of the step. Steps count from 1."""
    return peak_lr * min(step / warmup_steps, (warmup_steps / step) ** 0.5)


def linear_cooldown(done: float, share: float) -> float:
    """A factor for any schedule, which falls from 1 to 0 in the last ``share`` of a training."""
    return min(1, (1 - done) / share)


def optimizer_step(model: nn.Module, optimizer: Optimizer, max_grad_norm: float) -> None:
    """Clip the gradients, apply them and clear them."""
    nn.utils.clip_grad_norm_(model.parameters(), max_grad_norm)
    optimizer.step()
    optimizer.zero_grad()


def cpu_state_dict(model: nn.Module) -> dict[str, Tensor]:
    """Copies, which safetensors can save: on CUDA, the weights of a recurrent network share one block of memory."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}


class TrainState(Generic[ModelT]):
    """A model in training. ``ema_model`` holds a moving average of its weights, and is what is validated and kept."""

    def __init__(self, model: ModelT, optimizer: Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        self.averaged = AveragedModel(model).requires_grad_(False)
        self.best_weights: dict[str, Tensor] = {}

    @property
    def ema_model(self) -> ModelT:
        return cast(ModelT, self.averaged.module)

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return int(self.averaged.n_averaged)

    def set_lr(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr

    def apply_gradients(self, max_grad_norm: float, ema_weight: float) -> None:
        """Take a step. The new weights get the share ``ema_weight`` of the average, and all of it at the first step."""
        optimizer_step(self.model, self.optimizer, max_grad_norm)
        self.averaged.multi_avg_fn = partial(_lerp, share=ema_weight)
        self.averaged.update_parameters(self.model)

    def keep_as_best(self) -> None:
        self.best_weights = cpu_state_dict(self.ema_model)

    def load_best(self) -> None:
        self.model.load_state_dict(self.best_weights)
        self.ema_model.load_state_dict(self.best_weights)


def _lerp(averages: Sequence[Tensor], weights: Sequence[Tensor], n_averaged: object, *, share: float) -> None:
    """torch's get_ema_multi_avg_fn has one fixed decay, which would keep the poor first steps in a short training."""
    for average, weight in zip(averages, weights, strict=True):
        average.lerp_(weight, share)
