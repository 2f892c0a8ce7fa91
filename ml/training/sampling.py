"""Ways to choose from a network's probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

Choose = Callable[[Tensor], Tensor]  # from [paths, choices] probabilities to a choice for each path


def greedy(chances: Tensor) -> Tensor:
    return chances.argmax(-1)


def sampler(seed: int, device: torch.device, temperature: float = 1.0, nucleus: float = 1.0) -> Choose:
    """The nucleus is the likeliest choices that together hold this share of the probability, after the temperature."""
    generator = torch.Generator(device).manual_seed(seed)

    def sample(chances: Tensor) -> Tensor:
        if temperature != 1:
            chances = (chances.log() / temperature).softmax(-1)
        if nucleus < 1:
            ranked = chances.sort(descending=True).values
            last = (ranked.cumsum(-1)[:, :-1] < nucleus * ranked.sum(-1, keepdim=True)).sum(-1, keepdim=True)
            chances = chances * (chances >= ranked.gather(1, last))
        # One draw for each path; torch.multinomial would make one for each choice as well.
        totals = chances.cumsum(-1)
        draws = (1 - torch.rand(len(chances), 1, generator=generator, device=device)) * totals[:, -1:]
        return torch.searchsorted(totals, draws)[:, 0]

    return sample
