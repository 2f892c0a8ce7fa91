"""Zones in, a distribution over zones out. B is windows, T columns, D the width and V the vocabulary.

A one-way network predicts the slot after each column, and a two-way network the column's own. Codes from V up are
zones outside the vocabulary, and negative ones are unknown.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ml.forecasting.cache import Cache
from ml.forecasting.encodings import TimeEncoding
from ml.forecasting.losses import cross_entropy
from ml.forecasting.memory import Memory, Surroundings, survey
from ml.forecasting.recurrent import DeepMove, Lstm
from ml.forecasting.shapes import Shape
from ml.forecasting.transformer import Transformer
from ml.training.devices import mixed_precision

BODIES = {"pmt": Transformer, "lstm": Lstm, "deepmove": DeepMove}
TINY = 1e-30
LEAST_KEPT = 0.05  # of a zone's probability when the smoothing is taken out, so that the order stays


class Reading(NamedTuple):
    hidden: Tensor  # [B, new columns, D]
    keys: Tensor  # [B, T, key width], for the memory
    around: Surroundings | None


class Network(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, width = shape, shape.dimensions.width
        self.zones = nn.Parameter(0.02 * torch.randn(shape.zones, width))  # the embedding, and the output's weights
        self.tokens = nn.Parameter(0.02 * torch.randn(2, width))  # a missing slot, and a zone outside the vocabulary
        self.popularity = nn.Parameter(torch.zeros(shape.zones))
        self.time = TimeEncoding(shape)
        self.dropout = nn.Dropout(dropout)
        self.body = BODIES[shape.method](shape, dropout)
        self.memory = Memory(shape) if shape.has_memory else None
        self._compiled: Callable[..., Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return self.zones.device

    def precision(self) -> torch.autocast:
        """cuDNN would run a recurrence in fp16, whose small gradients vanish."""
        return mixed_precision(self.device, enabled=self.shape.method == "pmt")

    def compile_training(self, **options: Any) -> None:
        """Only training has one shape of batch. Anything else would be compiled again and again."""
        self._compiled = torch.compile(self.body.forward, **options)

    def uncompile(self) -> None:
        self._compiled = None

    def forward(self, codes: Tensor, firsts: Tensor, targets: Tensor, strange: Tensor | None = None) -> Tensor:
        """The summed loss over the [B, T] targets that are not negative.

        ``strange`` marks, in [B, V], zones that a window is to read as if they were outside the vocabulary.
        """
        hidden, keys, around = self._read(codes, firsts, None, strange)
        scored, mixture = targets >= 0, None
        if self.memory and around:
            recall, wanted = self.memory(hidden, keys, around), targets[..., None]
            rest = (recall.anchors * (around.anchors == wanted)).sum(-1)
            rest = rest + torch.where(codes[:, None] == wanted, recall.returns, 0).sum(-1)
            mixture = recall.log_vocabulary[scored], (rest[scored] + TINY).log()
        return cross_entropy(
            hidden[scored], self.zones, self.popularity, targets[scored], self.shape.smoothing, mixture
        )

    def chances(self, codes: Tensor, firsts: Tensor, wanted: Tensor, zones: int) -> Tensor:
        """[wanted columns, zones] probabilities, where ``zones`` counts those outside the vocabulary too."""
        return self._chances(self._read(codes, firsts), codes, wanted, zones)

    def next_chances(self, codes: Tensor, firsts: Tensor, zones: int, cache: Cache | None = None) -> Tensor:
        """[B, zones] probabilities for the slot after the last column. A cache spares the columns that it has read."""
        hidden, keys, around = self._read(codes, firsts, cache)
        last = Reading(hidden[:, -1:], keys, around and around.last())
        return self._chances(last, codes, torch.ones_like(codes[:, :1], dtype=torch.bool), zones)

    def _read(
        self, codes: Tensor, firsts: Tensor, cache: Cache | None = None, strange: Tensor | None = None
    ) -> Reading:
        start = cache.length if cache else 0
        x, around = self.time(firsts, torch.arange(start, codes.shape[1], device=codes.device)), None
        if self.memory:
            around = survey(codes, start, two_way=self.shape.two_way)
            x = x + self.memory.notice(around.facts)
        # With a memory, the last known zone is read through a gap, and the facts say that it is one.
        shown = around.anchors[..., 0] if around else codes[:, start:]
        body = self._compiled if self.training and self._compiled else self.body
        keys = hidden = body(self.dropout(x + self._embed(shown, strange)), cache)
        if self.memory:
            keys = self.memory.key(hidden)
            keys = cache.extend(self.memory, keys) if cache else keys
        if cache:
            cache.length = codes.shape[1]
        return Reading(hidden, keys, around)

    def _embed(self, codes: Tensor, strange: Tensor | None) -> Tensor:
        size = self.shape.zones
        is_outside, inside = codes >= size, codes.clamp(0, size - 1)
        if strange is not None:
            is_outside |= strange.gather(1, inside) & (codes >= 0)
        # Only a memory is taught the second token. To the others, a zone that they do not know is a missing slot.
        token = self.tokens[0] + (is_outside & self.shape.has_memory)[..., None] * self.tokens[1]
        vectors = torch.where((is_outside | (codes < 0))[..., None], token, nn.functional.embedding(inside, self.zones))
        return vectors * self.shape.dimensions.width**0.5

    def _vocabulary_chances(self, hidden: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):  # in bf16, many zones would tie
            chances = nn.functional.linear(hidden.float(), self.zones, self.popularity).softmax(-1)
        if not self.shape.smoothing:
            return chances
        # Smoothing taught it to spread a share over all zones, which would send sampled people anywhere at random.
        chances = torch.maximum(chances - self.shape.smoothing / self.shape.zones, LEAST_KEPT * chances)
        return chances / chances.sum(-1, keepdim=True)

    def _chances(self, reading: Reading, codes: Tensor, wanted: Tensor, zones: int) -> Tensor:
        hidden, keys, around = reading
        chances = self._vocabulary_chances(hidden[wanted])
        if zones > self.shape.zones:
            chances = nn.functional.pad(chances, (0, zones - self.shape.zones))
        if self.memory and around:
            recall = self.memory(hidden, keys, around)
            chances *= recall.log_vocabulary[wanted].exp()[:, None]
            # Unknown columns have no weight, so it does no harm to count them as zone 0.
            chances.scatter_add_(1, around.anchors[wanted].clamp(min=0), recall.anchors[wanted])
            chances.scatter_add_(1, codes.clamp(min=0)[wanted.nonzero()[:, 0]], recall.returns[wanted])
        return chances
