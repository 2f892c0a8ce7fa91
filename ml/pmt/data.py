"""Section 4.2: the batches of the two pretraining tasks, next-location prediction and mask imputation."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ml.pmt.config import ModelConfig
from ml.traces.slots import MISSING, SlotSequences

MASK_PROB = 0.5  # the paper's
# The variant `memory` draws both for each window. Real gaps come in runs, so some windows lose hours at a time.
MASK_PROB_RANGE = (0.2, 0.95)
MASK_SPAN_HOURS = (0, 0, 0, 2, 8)  # 0 masks single slots
OOV_PROB = 0.9  # a zone that n people visit is embedded as out-of-vocabulary with this probability over √n


class WindowBatch(NamedTuple):
    """The arguments of ``PMT.forward``."""

    tokens: np.ndarray  # [B, T]
    first_slots: np.ndarray  # [B]
    targets: np.ndarray  # [B, T], negative where there is no loss
    oov_mask: np.ndarray  # [B, V]


@dataclass(frozen=True)
class WindowSampler:
    """Draws windows around random slots. It has no state, so a training can resume from its seed and step alone."""

    sequences: SlotSequences
    config: ModelConfig
    people_per_zone: np.ndarray  # [V]

    def sample(self, batch_size: int, rng: np.random.Generator) -> WindowBatch:
        sequences, length = self.sequences, self.config.context_length
        centres = rng.integers(len(sequences.codes), size=batch_size)
        rows = np.searchsorted(sequences.offsets, centres, side="right") - 1
        max_starts = np.maximum(sequences.lengths[rows] - length - (not self.config.bidirectional), 0)
        starts = np.clip(centres - sequences.offsets[rows] - length // 2, 0, max_starts)
        windows = sequences.windows(rows, starts, length + 1).astype(np.int64)
        tokens = windows[:, :-1]
        if self.config.bidirectional:  # mask imputation: a masked slot is read as missing, and is its own target
            mask = self.imputation_mask(batch_size, rng)
            tokens, targets = np.where(mask, MISSING, tokens), np.where(mask, tokens, MISSING)
        else:  # next-location prediction
            targets = windows[:, 1:]
        return WindowBatch(tokens, sequences.first_slots[rows] + starts, targets, self.oov_mask(batch_size, rng))

    def imputation_mask(self, batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """[B, T], true at the slots that the model must fill in."""
        length = self.config.context_length
        draws = rng.random((batch_size, length))
        if not self.config.is_memory_variant:  # the paper masks each slot independently
            return draws < MASK_PROB
        span_choices = [self.sequences.clock.slots_in(hours) for hours in MASK_SPAN_HOURS]
        spans = np.maximum(rng.choice(span_choices, batch_size), 1)
        span_draws = np.take_along_axis(draws, np.arange(length) // spans[:, None], axis=1)
        return span_draws < rng.uniform(*MASK_PROB_RANGE, (batch_size, 1))

    def oov_mask(self, batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """[B, V]. New people bring zones that the model has never seen, so rarely visited ones stand in for those."""
        probs = self.config.is_memory_variant * OOV_PROB / np.sqrt(np.maximum(self.people_per_zone, 1))
        return rng.random((batch_size, len(probs)), np.float32) < probs
