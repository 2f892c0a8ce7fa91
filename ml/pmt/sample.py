"""Section 5.3: trajectory generation, slot by slot, with a key-value cache."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ml.pmt.model import PMT, KVCache
from ml.training.sampling import Choose

CACHE_ELEMENTS = {"cpu": 2**25, "cuda": 2**30, "mps": 2**27}  # in the keys and values of one batch


def max_batch_size(model: PMT) -> int:
    """How many paths can be generated at once."""
    config, size = model.config, model.config.dimensions
    elements_per_path = 2 * size.num_layers * size.embedding_size * config.context_length + config.vocab_size
    return max(1, CACHE_ELEMENTS[model.device.type] // elements_per_path)


@torch.inference_mode()
def generate(
    model: PMT, tokens: Tensor, first_slots: Tensor, steps: int, num_zones: int, choose: Choose, paths: int = 1
) -> Iterator[tuple[Tensor, Tensor]]:
    """Continues [B, T] tokens. Each step yields the [B, paths, num_zones] probabilities and the [B, paths] choices.

    When the context is full, the window slides forward and the cache is built again.
    """
    model.eval()
    batch_size, context_length = len(tokens), model.config.context_length
    cache = KVCache(min(context_length, tokens.shape[1] + steps))
    for step in range(steps):
        if tokens.shape[1] > context_length:
            dropped = tokens.shape[1] - model.config.max_history
            tokens, first_slots, cache = tokens[:, dropped:], first_slots + dropped, KVCache(context_length)
        with model.autocast():
            probs = model.next_probs(tokens, first_slots, num_zones, cache)
        if step == 0 and paths > 1:  # the history is encoded once for all of a person's paths
            tokens, first_slots, probs = (x.repeat_interleave(paths, dim=0) for x in (tokens, first_slots, probs))
            cache = cache.repeat_interleave(paths)
        next_tokens = choose(probs)
        tokens = torch.cat([tokens, next_tokens[:, None]], dim=1)
        yield probs.view(batch_size, paths, num_zones), next_tokens.view(batch_size, paths)
