"""What every format is read into: named columns. Nothing after this point knows the format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError

MOST_COLUMNS = 5_000
MOST_LISTED = 12


class NotData(InputError):
    """The file is of a kind that holds no table. Among several, it may be passed over."""


class Empty(NotData):
    pass


@dataclass(frozen=True)
class Batch:
    file_name: str
    lines: pa.Array  # int64: where each row starts in its file, from 1
    cells: list[pa.Array]  # one array for each column that was asked for: text, or the type that the format stores
    faults: pa.Array  # text: why a row could not be split into cells, else null
    share_read: float


Reader = Callable[[list[int]], Iterator[Batch]]  # takes the positions of the columns to read


@dataclass(frozen=True)
class Table:
    """Opening reads only the start of some files, so what is said of the files grows as it is read."""

    column_names: list[str]
    read: Reader
    notes: list[str] = field(default_factory=list)
    crs: str | None = None  # the projection that the file declares, in any form that pyproj takes
    files: list[str] = field(default_factory=list)  # those that are read
    passed_over: dict[str, str] = field(default_factory=dict)  # the other files, each with why
    empty_files: list[str] = field(default_factory=list)  # those with no rows, whether read or passed over
    # Like `read`, but a few rows from each of a spread of files, where there are several. For a preview.
    read_sample: Reader | None = None
    is_text: bool = False  # other formats store numbers as such, and so have no decimal comma
    record_list: str | None = None  # a column whose cells are lists of what looks like records

    def derive(self, column_names: list[str], read: Callable[[Reader, list[int]], Iterator[Batch]]) -> "Table":
        """A table of other columns, which ``read`` makes from either reader of this one."""
        sample = self.read_sample and partial(read, self.read_sample)
        return replace(self, column_names=column_names, read=partial(read, self.read), read_sample=sample)

    def checked(self, position: int, check: Callable[[Batch, pa.Array], Batch]) -> "Table":
        """The same table, whose batches pass through ``check`` with one column's cells, asked for or not."""

        def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
            stored = positions if position in positions else [*positions, position]
            for batch in reader(stored):
                yield check(replace(batch, cells=batch.cells[: len(positions)]), batch.cells[stored.index(position)])

        return self.derive(self.column_names, read)


def first_rows(batches: Iterator[Batch], most: int) -> Iterator[Batch]:
    for batch in batches:
        cells = [column[:most] for column in batch.cells]
        yield replace(batch, lines=batch.lines[:most], cells=cells, faults=batch.faults[:most])
        if (most := most - len(batch.lines)) <= 0:
            return


def numbered_batch(file_name: str, before: int, count: int, cells: list[pa.Array], share_read: float) -> Batch:
    """For formats that have no lines: a row's number stands in."""
    return Batch(file_name, pa.array(np.arange(count) + before + 1), cells, pa.nulls(count, pa.string()), share_read)


def listed(names: Collection[str]) -> str:
    some = ", ".join(f"'{name[:60]}'" for name in islice(names, MOST_LISTED))
    return f"{some} and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else some


def with_faults(batch: Batch, where: np.ndarray, reason: str) -> Batch:
    """A row keeps its first fault."""
    return replace(batch, faults=pc.coalesce(batch.faults, pc.if_else(where, reason, None)))
