"""What every format is read into: named columns of text. Nothing after this point knows the format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa


@dataclass(frozen=True)
class Batch:
    lines: pa.Array  # int64: where each row starts in its file, from 1
    cells: list[pa.Array]  # text: one array for each column that was asked for
    faults: pa.Array  # text: why a row could not be split into cells, else null
    share_read: float


@dataclass(frozen=True)
class Table:
    file_name: str
    column_names: list[str]
    read: Callable[[list[int]], Iterator[Batch]]  # takes the positions of the columns to read
    notes: list[str] = field(default_factory=list)
