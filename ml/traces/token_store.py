"""Keeps slot sequences in a memory-mapped file, so that they take no memory of the job's own."""

from collections.abc import Iterable
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from ml.traces.slots import SlotClock, SlotSequences


def store_sequences(
    blocks: Iterable[SlotSequences], zones: pd.Index, clock: SlotClock, dtype: DTypeLike = np.int32
) -> SlotSequences:
    """All the blocks' rows. Their zones are numbered as in ``zones``, and any others after those.

    The file has no name, so it goes with the result, or with the process.
    """
    people, first_slots, lengths = [], [np.empty(0, int)], [np.empty(0, int)]
    with TemporaryFile() as file:
        for block in blocks:
            encoded = block.encode(zones)
            zones = encoded.zones
            file.write(encoded.codes.astype(dtype, casting="same_value").data)
            people.append(block.people)
            first_slots.append(block.first_slots)
            lengths.append(block.lengths)
        file.flush()
        codes = np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.empty(0, dtype)
    everyone = pd.Index([], dtype=str).append(people)
    return SlotSequences(everyone, np.concatenate(first_slots), np.concatenate(lengths), codes, zones, clock)


def smallest_dtype(zones: pd.Index) -> DTypeLike:
    return np.int16 if len(zones) <= np.iinfo(np.int16).max else np.int32
