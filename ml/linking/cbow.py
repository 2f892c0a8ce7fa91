"""Venue vectors by CBOW with negative sampling (Mikolov et al., 2013): a venue is guessed from those around it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

WINDOW = 3
NEGATIVES = 5
BATCH = 512
PASSES = 8
MOST_STEPS = 1500


def venue_vectors(
    venue: np.ndarray, owner: np.ndarray, venues: int, width: int, progress: Callable[[float], None]
) -> Tensor:
    """[venues, width] from each record's venue (or -1) and trajectory. A venue that is never in company stays 0.

    Context never crosses a trajectory's end: which trajectories belong together is what a linker must not be told.
    """
    known = np.flatnonzero(venue >= 0)
    if len(known) > MOST_STEPS * BATCH:
        known = known[torch.randperm(len(known))[: MOST_STEPS * BATCH].numpy()]
    around = known[:, None] + np.array([step for step in range(-WINDOW, WINDOW + 1) if step])
    inside = around.clip(0, len(venue) - 1)
    is_context = (around == inside) & (owner[inside] == owner[known, None]) & (venue[inside] >= 0)
    in_company = is_context.any(axis=1)
    contexts = torch.from_numpy(np.where(is_context, venue[inside], venues)[in_company])  # [examples, 2 * WINDOW]
    targets = torch.from_numpy(venue[known][in_company])
    if not len(targets):
        return torch.zeros(venues, width)

    as_context = nn.EmbeddingBag(venues + 1, width, padding_idx=venues, sparse=True)
    as_target = nn.Embedding(venues, width, sparse=True)
    nn.init.zeros_(as_context.weight)
    nn.init.normal_(as_target.weight, std=width**-0.5)
    optimiser = torch.optim.SparseAdam([as_context.weight, as_target.weight], lr=0.01)
    noise = torch.bincount(targets, minlength=venues) ** 0.75
    signs = torch.tensor([1.0] + [-1.0] * NEGATIVES)

    steps = min(MOST_STEPS, PASSES * -(-len(targets) // BATCH))
    for step in range(steps):
        rows = torch.randint(len(targets), (BATCH,))
        negatives = torch.multinomial(noise, BATCH * NEGATIVES, replacement=True).view(BATCH, NEGATIVES)
        guesses = as_target(torch.cat([targets[rows, None], negatives], dim=1))  # [BATCH, 1 + NEGATIVES, width]
        scores = (guesses * as_context(contexts[rows])[:, None]).sum(dim=-1)
        optimiser.zero_grad()
        functional.softplus(-signs * scores).mean().backward()
        optimiser.step()
        progress((step + 1) / steps)
    return as_context.weight.detach()[:venues]
