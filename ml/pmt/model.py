"""The whole network: temporal encoding, transformer blocks, the pointer head, and ``PMT``, which joins them.

Shapes: B windows, T slots in a window, D the embedding size, A attention heads and V the vocabulary. N is the last
slots of a window, those that a call computes: all T of them, unless a key-value cache holds the earlier ones.

A token is a zone's code. Tokens from V up are out-of-vocabulary (OOV) zones, and negative ones are missing slots.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from ml.pmt.config import ModelConfig
from ml.pmt.loss import linear_cross_entropy
from ml.traces.slots import MISSING
from ml.training.devices import mixed_precision

# Section 4.1: the temporal encoding


def sinusoids(angles: Tensor, frequencies: Tensor) -> Tensor:
    """[angles, 2 * frequencies], with sines at the even dimensions and cosines at the odd ones."""
    phases = angles[:, None] * frequencies
    return torch.stack([phases.sin(), phases.cos()], dim=-1).flatten(1).float()


def geometric_frequencies(count: int) -> Tensor:
    return 10_000.0 ** -(torch.arange(count, dtype=torch.float64) / count)


class TemporalEncoding(nn.Module):
    """Equation 1: TE concatenates the absolute encoding AE (D/2), the daily DE (D/4) and the weekly WE (D/4)."""

    absolute: Tensor  # AE: [context length, D/2]
    periodic: Tensor  # DE and WE: [slots in a week, D/2]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        pairs, day, week = config.dimensions.embedding_size // 8, config.slots_per_day, 7 * config.slots_per_day
        # The paper's frequencies jump at midnight. Whole harmonics do not.
        harmonics = torch.arange(1, pairs + 1, dtype=torch.float64)
        frequencies = harmonics if config.is_memory_variant else geometric_frequencies(pairs)
        slots = torch.arange(week, dtype=torch.float64)
        daily, weekly = (sinusoids(2 * math.pi * (slots % period) / period, frequencies) for period in (day, week))
        # Absolute time counts from the window's start, so that dates after the training are not new to the model.
        absolute = sinusoids(torch.arange(config.context_length, dtype=torch.float64), geometric_frequencies(2 * pairs))
        self.register_buffer("absolute", absolute, persistent=False)
        self.register_buffer("periodic", torch.cat([daily, weekly], dim=1), persistent=False)

    def forward(self, first_slots: Tensor, positions: Tensor) -> Tensor:
        """[B, N, D] for the [N] positions in windows that start at the [B] ``first_slots``."""
        periodic = self.periodic[(first_slots[:, None] + positions) % len(self.periodic)]
        return torch.cat([self.absolute[positions].expand(len(first_slots), -1, -1), periodic], dim=-1)


# Section 4 and figure 2: the transformer


@dataclass
class KVCache:
    """Each layer's keys and values, or its recurrent state, so that generating a slot costs only that slot."""

    capacity: int
    length: int = 0  # the slots that it holds
    tensors: dict[nn.Module, Tensor] = field(default_factory=dict)  # by layer, each with B first

    def extend(self, layer: nn.Module, new: Tensor) -> Tensor:
        """Append [B, ..., N, features], and return [B, ..., T, features]."""
        # Time is the last axis in memory, where the product with a single query is about 1.5 times as fast.
        if layer not in self.tensors:
            self.tensors[layer] = new.new_empty(*new.shape[:-2], new.shape[-1], self.capacity)
        end = self.length + new.shape[-2]
        self.tensors[layer][..., self.length : end] = new.mT
        return self.tensors[layer][..., :end].mT

    def repeat_interleave(self, repeats: int) -> Self:
        tensors = {layer: tensor.repeat_interleave(repeats, dim=0) for layer, tensor in self.tensors.items()}
        return type(self)(self.capacity, self.length, tensors)


def attention(
    query: Tensor, key: Tensor, value: Tensor, causal: bool, layer: nn.Module, cache: KVCache | None
) -> Tensor:
    """All three are [B, A, N, D/A]. Once a cache holds something, N must be 1.

    Section 4.2: next-location prediction uses the causal mask, and imputation none. Missing slots are attended to.
    """
    if cache:
        keys, values = cache.extend(layer, torch.cat([key, value], dim=-1)).chunk(2, dim=-1)
        if cache.length:
            return (query * query.shape[-1] ** -0.5 @ keys.mT).softmax(-1) @ values
    # Dropout in here would rule out the fused kernel, and hold all T x T weights in memory.
    return nn.functional.scaled_dot_product_attention(query, key, value, is_causal=causal)


class TransformerBlock(nn.Module):
    """The original Transformer's: self-attention, then a feed-forward layer, each with a residual and a norm after."""

    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        embedding_size, hidden_size, _, self.num_heads = config.dimensions
        self.causal = not config.bidirectional
        self.in_proj = nn.Linear(embedding_size, 3 * embedding_size)
        self.out_proj = nn.Linear(embedding_size, embedding_size)
        self.linear1 = nn.Linear(embedding_size, hidden_size)
        self.linear2 = nn.Linear(hidden_size, embedding_size)
        self.norm1 = nn.LayerNorm(embedding_size)
        self.norm2 = nn.LayerNorm(embedding_size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, cache: KVCache | None) -> Tensor:
        """[B, N, D] to [B, N, D]."""
        x = self.norm1(x + self.dropout(self.out_proj(self._self_attention(x, cache))))
        return self.norm2(x + self.dropout(self.linear2(self.linear1(x).relu())))

    def _self_attention(self, x: Tensor, cache: KVCache | None) -> Tensor:
        projected = self.in_proj(x).unflatten(-1, (3, self.num_heads, -1))  # [B, N, 3, A, D/A]
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        return attention(query, key, value, self.causal, self, cache).transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(TransformerBlock(config, dropout) for _ in range(config.dimensions.num_layers))

    def forward(self, x: Tensor, cache: KVCache | None = None) -> Tensor:
        for block in self.blocks:
            x = block(x, cache)
        return x


# Not in the paper: the pointer head of the variant `memory`

POINTER_KEY_SIZE = 32
POINTER_CYCLES_PER_DAY = (1 / 7, 1, 2, 4)
NUM_STAY_FEATURES = 8
MASKED_LOGIT = -1e4  # finite, so that a row with nothing to choose gives no NaN


class PointerInputs(NamedTuple):
    """What the pointer head needs of a window. All of it follows from the tokens, with no parameters."""

    positions: Tensor  # [N]
    stay_tokens: Tensor  # [B, N, 2]: the nearest known zone up to each slot and, if bidirectional, from it on
    features: Tensor  # [B, N, NUM_STAY_FEATURES]
    pointer_mask: Tensor  # [B, N, T]: the known slots that may be attended to and lie in neither of those two zones
    previous_tokens: Tensor  # [B, T]: the last known zone before each slot

    @classmethod
    def from_tokens(cls, tokens: Tensor, start: int, *, bidirectional: bool) -> Self:
        """For the positions from ``start`` on."""
        known, length = tokens >= 0, tokens.shape[1]
        all_positions = torch.arange(length, device=tokens.device)
        last_known = torch.where(known, all_positions, -1).cummax(1).values
        next_known = torch.where(known & bidirectional, all_positions, length).flip(1).cummin(1).values.flip(1)
        padded = nn.functional.pad(torch.where(known, tokens, MISSING), (1, 1), value=MISSING)
        last_zone, next_zone = padded.gather(1, last_known + 1), padded.gather(1, next_known + 1)
        previous_tokens = nn.functional.pad(last_zone, (1, -1), value=MISSING)
        arrival = torch.where(last_zone != previous_tokens, all_positions, 0).cummax(1).values

        positions = all_positions[start:]
        last_zone, next_zone = last_zone[:, start:], next_zone[:, start:]
        visible = known[:, None] & (bidirectional | (all_positions <= positions[:, None]))  # [B, N, T]
        in_last, in_next = (visible & (tokens[:, None] == zone[..., None]) for zone in (last_zone, next_zone))
        num_visible = visible.sum(-1, dtype=torch.float32)
        gap_before, gap_after = positions - last_known[:, start:], (next_known[:, start:] - positions) * bidirectional
        stay_length = positions - arrival[:, start:]
        log_counts = [count.log1p() / 2 for count in (gap_before, gap_after, stay_length, num_visible)]
        log_shares = [
            ((in_zone.sum(-1, dtype=torch.float32) + 0.5) / (num_visible + 1)).log() / 2
            for in_zone in (in_last, in_next)
        ]
        flags = [known[:, start:].float(), (last_zone == next_zone).float()]
        features = torch.stack([*log_counts, *log_shares, *flags], dim=-1)
        stay_tokens = torch.stack([last_zone, next_zone], dim=-1)
        return cls(positions, stay_tokens, features, visible & ~in_last & ~in_next, previous_tokens)

    def last_position(self) -> Self:
        return self._replace(
            positions=self.positions[-1:],
            stay_tokens=self.stay_tokens[:, -1:],
            features=self.features[:, -1:],
            pointer_mask=self.pointer_mask[:, -1:],
        )


class PointerMixture(NamedTuple):
    """For each slot, the three parts add up to 1."""

    stay_probs: Tensor  # [B, N, 2]: of each of the stay tokens
    pointer_probs: Tensor  # [B, N, T]: of returning to the zone at each slot of the window
    log_vocab_weight: Tensor  # [B, N]: the log of the share that is left to the softmax over the vocabulary


class PointerHead(nn.Module):
    """A gate among three choices: stay put, point at a zone elsewhere in the window, or pick from the vocabulary.

    It compares tokens and needs no zone's embedding, so it can also predict out-of-vocabulary zones.
    """

    phases: Tensor  # [context length + 1, 2 * cycles]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        embedding_size = config.dimensions.embedding_size
        self.target_offset = int(not config.bidirectional)  # how far a slot's target lies ahead of it
        self.feature_proj = nn.Linear(NUM_STAY_FEATURES, embedding_size)
        self.key = nn.Linear(embedding_size, POINTER_KEY_SIZE)
        self.query = nn.Linear(embedding_size, POINTER_KEY_SIZE + len(POINTER_CYCLES_PER_DAY) + 2)
        self.gate = nn.Sequential(
            nn.Linear(embedding_size + NUM_STAY_FEATURES, embedding_size), nn.ReLU(), nn.Linear(embedding_size, 4)
        )
        # It starts by favouring visits that were recent, at the same time of day, and made from the current zone.
        nn.init.zeros_(self.query.weight)
        nn.init.constant_(self.query.bias[POINTER_KEY_SIZE:], 0.5)
        days = torch.arange(config.context_length + 1, dtype=torch.float64) / config.slots_per_day
        phases = sinusoids(2 * math.pi * days, torch.tensor(POINTER_CYCLES_PER_DAY))
        self.register_buffer("phases", phases, persistent=False)

    def forward(self, hidden: Tensor, keys: Tensor, inputs: PointerInputs) -> PointerMixture:
        """``hidden`` is [B, N, D], and ``keys`` [B, T, POINTER_KEY_SIZE]."""
        batch_size, length, _ = keys.shape
        sizes = [POINTER_KEY_SIZE, len(POINTER_CYCLES_PER_DAY), 1, 1]
        query, cycle_weights, recency_weight, transition_weight = self.query(hidden).split(sizes, dim=-1)
        target_positions = inputs.positions + self.target_offset
        # cos(a - b) = cos a cos b + sin a sin b, so similarity in the time of day is part of the same product.
        time_query = cycle_weights.repeat_interleave(2, dim=-1) * self.phases[target_positions]
        query = torch.cat([query / POINTER_KEY_SIZE**0.5, time_query], dim=-1)
        keys = torch.cat([keys, self.phases[:length].expand(batch_size, -1, -1)], dim=-1)
        log_lags = (target_positions[:, None] - torch.arange(length, device=keys.device)).abs().log1p()
        same_origin = inputs.previous_tokens[:, None] == inputs.stay_tokens[..., :1]
        scores = (query @ keys.mT).float() - recency_weight * log_lags + 4 * transition_weight * same_origin
        pointer = torch.where(inputs.pointer_mask, scores, MASKED_LOGIT).softmax(-1)  # [B, N, T]

        can_point = inputs.pointer_mask.any(-1, keepdim=True)
        gate_mask = torch.cat([inputs.stay_tokens >= 0, can_point, torch.ones_like(can_point)], dim=-1)
        gate_logits = self.gate(torch.cat([hidden, inputs.features], dim=-1)).float()  # [B, N, 4]
        log_gates = torch.where(gate_mask, gate_logits, MASKED_LOGIT).log_softmax(-1)
        return PointerMixture(log_gates[..., :2].exp(), log_gates[..., 2:3].exp() * pointer, log_gates[..., 3])


# The model

EPSILON = 1e-30
MIN_UNSMOOTHED_SHARE = 0.05  # of a zone's probability that stays when label smoothing is undone, to keep the order


class HiddenStates(NamedTuple):
    hidden: Tensor  # [B, N, D]
    pointer_keys: Tensor  # [B, T, POINTER_KEY_SIZE]; unused without a pointer head
    pointer_inputs: PointerInputs | None


class PMT(nn.Module):
    """A causal model predicts the slot after each position. A bidirectional one predicts the position's own slot."""

    def __init__(
        self,
        config: ModelConfig,
        dropout: float = 0.0,
        backbone: Callable[[ModelConfig, float], nn.Module] = Transformer,
    ) -> None:
        super().__init__()
        self.config, embedding_size = config, config.dimensions.embedding_size
        # [V, D], tied to the output layer.
        self.spatial_embedding = nn.Parameter(0.02 * torch.randn(config.vocab_size, embedding_size))
        # The missing token, which is also the mask token, and what is added to it for an OOV zone.
        self.special_embedding = nn.Parameter(0.02 * torch.randn(2, embedding_size))
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.temporal_encoding = TemporalEncoding(config)
        self.dropout = nn.Dropout(dropout)
        self.backbone = backbone(config, dropout)
        self.pointer_head = PointerHead(config) if config.is_memory_variant else None
        self.compiled_backbone: Callable[..., Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return self.spatial_embedding.device

    def autocast(self) -> torch.autocast:
        """Off for the recurrent baselines: cuDNN would run them in fp16, whose small gradients vanish."""
        return mixed_precision(self.device, enabled=self.config.method == "pmt")

    def compile_for_training(self, **options: Any) -> None:
        """Only training has one shape of batch. Inference would be compiled again and again."""
        self.compiled_backbone = torch.compile(self.backbone.forward, **options)

    def forward(self, tokens: Tensor, first_slots: Tensor, targets: Tensor, oov_mask: Tensor | None = None) -> Tensor:
        """The summed negative log-likelihood of the [B, T] targets. Negative targets are ignored (section 4.2).

        ``oov_mask`` [B, V] marks the zones that each window is to embed as if they were out of the vocabulary.
        """
        hidden, keys, inputs = self._encode(tokens, first_slots, None, oov_mask)
        has_target, log_mixture = targets >= 0, None
        if self.pointer_head and inputs:
            mixture, target = self.pointer_head(hidden, keys, inputs), targets[..., None]
            stay_prob = (mixture.stay_probs * (inputs.stay_tokens == target)).sum(-1)
            copy_prob = stay_prob + torch.where(tokens[:, None] == target, mixture.pointer_probs, 0).sum(-1)
            log_mixture = mixture.log_vocab_weight[has_target], (copy_prob[has_target] + EPSILON).log()
        return linear_cross_entropy(
            hidden[has_target],
            self.spatial_embedding,
            self.output_bias,
            targets[has_target],
            self.config.label_smoothing,
            log_mixture,
        )

    def probs(self, tokens: Tensor, first_slots: Tensor, mask: Tensor, num_zones: int) -> Tensor:
        """[selected positions, num_zones] for a [B, T] mask. ``num_zones`` counts the OOV zones too."""
        return self._output_probs(self._encode(tokens, first_slots), tokens, mask, num_zones)

    def next_probs(self, tokens: Tensor, first_slots: Tensor, num_zones: int, cache: KVCache | None = None) -> Tensor:
        """[B, num_zones] for the slot after the last token."""
        hidden, keys, inputs = self._encode(tokens, first_slots, cache)
        last = HiddenStates(hidden[:, -1:], keys, inputs and inputs.last_position())
        return self._output_probs(last, tokens, torch.ones_like(tokens[:, :1], dtype=torch.bool), num_zones)

    def _encode(
        self, tokens: Tensor, first_slots: Tensor, cache: KVCache | None = None, oov_mask: Tensor | None = None
    ) -> HiddenStates:
        """Figure 2: the spatial embedding plus the temporal encoding, through the blocks."""
        start = cache.length if cache else 0
        x = self.temporal_encoding(first_slots, torch.arange(start, tokens.shape[1], device=tokens.device))
        embedded_tokens, inputs = tokens[:, start:], None
        if self.pointer_head:
            inputs = PointerInputs.from_tokens(tokens, start, bidirectional=self.config.bidirectional)
            x = x + self.pointer_head.feature_proj(inputs.features)
            embedded_tokens = inputs.stay_tokens[..., 0]  # gaps are filled forward, and the features mark them
        backbone = self.compiled_backbone if self.training and self.compiled_backbone else self.backbone
        keys = hidden = backbone(self.dropout(x + self._embed(embedded_tokens, oov_mask)), cache)
        if self.pointer_head:
            keys = self.pointer_head.key(hidden)
            keys = cache.extend(self.pointer_head, keys) if cache else keys
        if cache:
            cache.length = tokens.shape[1]
        return HiddenStates(hidden, keys, inputs)

    def _embed(self, tokens: Tensor, oov_mask: Tensor | None) -> Tensor:
        """Section 4.1: the spatial embedding, from [B, N] to [B, N, D]."""
        is_oov, clamped = tokens >= self.config.vocab_size, tokens.clamp(0, self.config.vocab_size - 1)
        if oov_mask is not None:
            is_oov |= oov_mask.gather(1, clamped) & (tokens >= 0)
        # Only the variant `memory` trains the OOV embedding. The others read an OOV zone as a missing slot.
        add_oov = (is_oov & self.config.is_memory_variant)[..., None]
        special = self.special_embedding[0] + add_oov * self.special_embedding[1]
        is_special = (is_oov | (tokens < 0))[..., None]
        embedded = torch.where(is_special, special, nn.functional.embedding(clamped, self.spatial_embedding))
        return embedded * self.config.dimensions.embedding_size**0.5

    def _output_probs(self, states: HiddenStates, tokens: Tensor, mask: Tensor, num_zones: int) -> Tensor:
        hidden, keys, inputs = states
        probs = self._vocab_probs(hidden[mask])
        if num_zones > self.config.vocab_size:
            probs = nn.functional.pad(probs, (0, num_zones - self.config.vocab_size))
        if self.pointer_head and inputs:
            mixture = self.pointer_head(hidden, keys, inputs)
            probs *= mixture.log_vocab_weight[mask].exp()[:, None]
            # Missing slots have no weight, so it does no harm to count them as zone 0.
            probs.scatter_add_(1, inputs.stay_tokens[mask].clamp(min=0), mixture.stay_probs[mask])
            probs.scatter_add_(1, tokens.clamp(min=0)[mask.nonzero()[:, 0]], mixture.pointer_probs[mask])
        return probs

    def _vocab_probs(self, hidden: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):  # in bf16, many zones would tie
            probs = nn.functional.linear(hidden.float(), self.spatial_embedding, self.output_bias).softmax(-1)
        if not self.config.label_smoothing:
            return probs
        # Label smoothing spreads a share over all zones. Left in, it would send sampled people to random zones.
        uniform = self.config.label_smoothing / self.config.vocab_size
        probs = torch.maximum(probs - uniform, MIN_UNSMOOTHED_SHARE * probs)
        return probs / probs.sum(-1, keepdim=True)
