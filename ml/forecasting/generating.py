"""Continues sequences slot by slot, with a key-value cache."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ml.forecasting.cache import Cache
from ml.forecasting.network import Network
from ml.forecasting.shapes import Shape
from ml.training.sampling import Choose

CACHE_NUMBERS = {"cpu": 2**25, "cuda": 2**30, "mps": 2**27}  # in the keys and values of one batch


def history_length(shape: Shape) -> int:
    """A window must hold what is generated too, so a part of the context is kept free: a day of a week."""
    return shape.context - max(shape.context // 7, 1)


def paths_at_once(network: Network) -> int:
    shape, (width, _, layers, _) = network.shape, network.shape.dimensions
    return max(1, CACHE_NUMBERS[network.device.type] // (2 * layers * width * shape.context + shape.zones))


@torch.inference_mode()
def generate(
    network: Network, codes: Tensor, firsts: Tensor, steps: int, zones: int, choose: Choose, paths: int = 1
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each step: the [windows, paths, zones] probabilities, and the [windows, paths] codes that were chosen.

    When the context is full, the newest slots are read anew from a window that starts later.
    """
    network.eval()
    windows, context = len(codes), network.shape.context
    cache = Cache(min(context, codes.shape[1] + steps))
    for step in range(steps):
        if codes.shape[1] > context:
            dropped = codes.shape[1] - history_length(network.shape)
            codes, firsts, cache = codes[:, dropped:], firsts + dropped, Cache(context)
        with network.precision():
            chances = network.next_chances(codes, firsts, zones, cache)
        if step == 0 and paths > 1:  # the history is read once for all of a person's paths
            codes, firsts, chances = (each.repeat_interleave(paths, dim=0) for each in (codes, firsts, chances))
            cache = cache.repeated(paths)
        chosen = choose(chances)
        codes = torch.cat([codes, chosen[:, None]], dim=1)
        yield chances.view(windows, paths, zones), chosen.view(windows, paths)
