"""The exact statistics behind released counts. Each is a sum over people, in ``UNITS``, of a bounded term."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from ml.synthesis.private.tallies import MOVE, UNITS, steps_of
from ml.traces.records import Traces
from ml.traces.release_domain import ReleaseDomain


@dataclass(frozen=True, eq=False)
class Visits:
    """How often each person was in each cell of a table: a zone, or a flow numbered origin * zones + destination."""

    counts: sparse.csr_array  # [person, cell]

    def among(self, cells: np.ndarray) -> Self:
        """Only these cells, which are in order, numbered anew. Indexing columns would allocate one for every flow."""
        counts = self.counts.tocoo()
        kept = np.isin(counts.col, cells)
        where = counts.row[kept], np.searchsorted(cells, counts.col[kept])
        return type(self)(sparse.csr_array((counts.data[kept], where), (counts.shape[0], len(cells))))

    @cached_property
    def cells_each(self) -> np.ndarray:
        return np.diff(self.counts.indptr)

    def votes(self) -> np.ndarray:
        """Each person's one vote, shared out by their visits. So no cell has more than its number of people."""
        totals = np.repeat(self.counts.sum(axis=1), self.cells_each)
        return self._sums(UNITS * self.counts.data.astype(np.int64) // totals)

    def capped(self, cap: int) -> np.ndarray:
        """The people in each cell. Someone in n cells, more than ``cap``, counts for cap / n in each."""
        return self._sums(np.repeat(self._weights(cap), self.cells_each))

    def shortfall(self, cap: int) -> int:
        """The most that capping can have taken from one cell, which it would if all capped people were there."""
        return int((UNITS - self._weights(cap)).sum())

    def _weights(self, cap: int) -> np.ndarray:
        return UNITS * cap // np.maximum(self.cells_each, cap, dtype=np.int64)

    def _sums(self, weights: np.ndarray) -> np.ndarray:
        sums = np.zeros(self.counts.shape[1], np.int64)
        np.add.at(sums, self.counts.indices, weights)
        return sums


def visits_in(chunks: Iterable[Traces], frame: ReleaseDomain) -> tuple[Visits, Visits]:
    """To zones, and along flows."""
    size = len(frame.zone_ids)
    zones, flows = ([sparse.csr_array((0, cells), dtype=np.int32)] for cells in (size, size * size))
    for steps in steps_of(chunks, frame):
        people, moves = steps["person"].max() + 1, steps[steps["step"] == MOVE]
        for parts, rows, cell in [
            (zones, steps, steps["zone"]),
            (flows, moves, moves["zone"] * size + moves["onward"]),
        ]:
            ones = np.ones(len(rows), np.int32)
            parts.append(sparse.csr_array((ones, (rows["person"], cell)), (people, parts[0].shape[1])))
    return Visits(sparse.vstack(zones, "csr")), Visits(sparse.vstack(flows, "csr"))
