"""A histogram and a median of any number of values, in fixed memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ml.traces.profile import Distribution

SMALLEST, LARGEST = -3, 12  # powers of ten; less than the smallest counts as zero
DIGITS = 5
FIRST, PER_DECADE = 10 ** (DIGITS - 1), 9 * 10 ** (DIGITS - 1)
UNITS = 10.0 ** (np.arange(SMALLEST, LARGEST + 1) - DIGITS + 1)  # what the last digit is worth in each decade


class Tally:
    """Counts each value at five significant digits. Rounding keeps the order, so the median is right to as many."""

    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = list(edges)
        self._counts = np.zeros(len(UNITS) * PER_DECADE + 2, np.int64)

    def add(self, values: ArrayLike) -> None:
        np.add.at(self._counts, _codes(values), 1)

    def distribution(self, *, trimmed: bool = True) -> Distribution:
        """The last bin also holds all that lies beyond it. Trimming drops the empty bins at both ends."""
        total = int(self._counts.sum())
        if not total:
            return Distribution(count=0, median=None, edges=[], counts=[])
        middle = np.searchsorted(self._counts.cumsum(), [(total + 1) // 2, total // 2 + 1])
        counts = np.add.reduceat(self._counts, _codes(self._edges[:-1]))
        first, last = np.flatnonzero(counts)[[0, -1]] if trimmed else (0, len(counts) - 1)
        return Distribution(
            count=total,
            median=sum(map(_value, middle.tolist())) / 2,
            edges=self._edges[first : last + 2],
            counts=counts[first : last + 1].tolist(),
        )


def _codes(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, float)
    clipped = np.clip(values, 10.0**SMALLEST, 10.0**LARGEST)
    decades = np.floor(np.log10(clipped)).astype(np.int64) - SMALLEST
    digits = np.rint(clipped / UNITS[decades]).astype(np.int64)
    return np.where(values < 10.0**SMALLEST, 0, 1 + decades * PER_DECADE + digits - FIRST)


def _value(code: int) -> float:
    decade, digits = divmod(code - 1, PER_DECADE)
    return float(f"{FIRST + digits}e{decade + SMALLEST - DIGITS + 1}") if code else 0.0
