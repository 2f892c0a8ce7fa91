import pytest
import torch
from torch import nn

from ml.training.optim import TrainState, exponential_lr, inverse_sqrt_lr, linear_cooldown


def new_state():
    model = nn.Linear(3, 2)
    return TrainState(model, torch.optim.Adam(model.parameters(), 0.1))


def take_step(state, ema_weight=0.25):
    state.model(torch.ones(3)).square().sum().backward()
    state.apply_gradients(1.0, ema_weight)
    return state.model.weight.detach().clone()


def test_the_average_starts_at_the_first_step_and_then_moves_by_the_given_weight():
    state = new_state()
    first = take_step(state)
    assert torch.equal(state.ema_model.weight, first)
    second = take_step(state)
    torch.testing.assert_close(state.ema_model.weight, 0.75 * first + 0.25 * second)
    assert (state.step, state.model.weight.grad) == (2, None)


def test_gradients_are_clipped_and_the_learning_rate_is_applied():
    model = nn.Linear(1, 1, bias=False)
    state, before = TrainState(model, torch.optim.SGD(model.parameters())), model.weight.item()
    state.set_lr(0.5)
    model(torch.tensor([100.0])).backward()
    state.apply_gradients(2.0, 1.0)
    assert model.weight.item() == pytest.approx(before - 0.5 * 2.0, abs=1e-5)


def test_the_best_weights_are_a_copy_of_the_average():
    state = new_state()
    take_step(state), take_step(state)
    best = state.ema_model.weight.clone()
    state.keep_as_best()
    take_step(state)
    state.load_best()
    assert torch.equal(state.model.weight, best)
    assert torch.equal(state.ema_model.weight, best)


def test_the_schedules_have_their_shapes():
    assert [exponential_lr(2, 0.5, epoch) for epoch in range(3)] == [2, 1, 0.5]
    assert [inverse_sqrt_lr(2, 100, step) for step in (50, 100, 400)] == [1, 2, 1]
    assert [linear_cooldown(done, 0.5) for done in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
