"""Decoding strategies: ways to choose from a network's probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

Choose = Callable[[Tensor], Tensor]  # from [B, choices] probabilities to [B] choices


def greedy(probs: Tensor) -> Tensor:
    return probs.argmax(-1)


def sampler(seed: int, device: torch.device, temperature: float = 1.0, nucleus: float = 1.0) -> Choose:
    """The nucleus is the likeliest choices that together hold this share of the probability, after the temperature."""
    generator = torch.Generator(device).manual_seed(seed)

    def sample(probs: Tensor) -> Tensor:
        if temperature != 1:
            probs = (probs.log() / temperature).softmax(-1)
        if nucleus < 1:
            ranked = probs.sort(descending=True).values
            last = (ranked.cumsum(-1)[:, :-1] < nucleus * ranked.sum(-1, keepdim=True)).sum(-1, keepdim=True)
            probs = probs * (probs >= ranked.gather(1, last))
        # One draw for each row; torch.multinomial would make one for each choice as well.
        cumulative = probs.cumsum(-1)
        draws = (1 - torch.rand(len(probs), 1, generator=generator, device=device)) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, draws)[:, 0]

    return sample
