"""The table that every format is read into, and its cells as text. Nothing after the readers knows the format."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError
from ml.traces.export_format import map_texts

MAX_COLUMNS = 5_000
MAX_LISTED = 12

INVISIBLE = str.maketrans("", "", "\0\x1a\ufeff")  # padding, DOS's end of file, byte order marks

NULL_STRINGS = pa.array(["", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", r"\N"])


class NotATableError(InputError):
    """The file holds no table. Among several files, it may be skipped."""


class EmptyFileError(NotATableError):
    pass


@dataclass(frozen=True)
class RowBatch:
    file_name: str
    lines: pa.Array  # int64: where each row starts in its file, from 1
    cells: list[pa.Array]  # one array for each column that was asked for: text, or the type that the format stores
    errors: pa.Array  # text: why a row could not be split into cells, or null
    fraction_read: float


Reader = Callable[[list[int]], Iterator[RowBatch]]  # takes the positions of the columns to read


@dataclass(frozen=True)
class SourceTable:
    """A lazy table. Opening reads only the start of some files, so ``notes`` and ``files`` grow as it is read."""

    column_names: list[str]
    read: Reader
    notes: list[str] = field(default_factory=list)
    crs: str | None = None  # the projection that the file declares, in any form that pyproj takes
    files: list[str] = field(default_factory=list)  # those that are read
    skipped: dict[str, str] = field(default_factory=dict)  # the other files, each with why
    empty_files: list[str] = field(default_factory=list)  # files with no rows, whether read or skipped
    # For a preview of several files: like `read`, but a few rows from each of a sample of the files.
    read_sample: Reader | None = None
    is_text: bool = False  # other formats store numbers as such, and so have no decimal comma
    record_list: str | None = None  # a column whose cells are lists of what looks like records

    def derive(self, column_names: list[str], read: Callable[[Reader, list[int]], Iterator[RowBatch]]) -> "SourceTable":
        """A table with other columns, which ``read`` computes from either reader of this one."""
        sample = self.read_sample and partial(read, self.read_sample)
        return replace(self, column_names=column_names, read=partial(read, self.read), read_sample=sample)

    def with_check(self, position: int, check: Callable[[RowBatch, pa.Array], RowBatch]) -> "SourceTable":
        """The same table, with ``check`` applied to each batch and one column's cells, requested or not."""

        def read(reader: Reader, positions: list[int]) -> Iterator[RowBatch]:
            stored = positions if position in positions else [*positions, position]
            for batch in reader(stored):
                yield check(replace(batch, cells=batch.cells[: len(positions)]), batch.cells[stored.index(position)])

        return self.derive(self.column_names, read)


def first_rows(batches: Iterator[RowBatch], max_rows: int) -> Iterator[RowBatch]:
    for batch in batches:
        cells = [column[:max_rows] for column in batch.cells]
        yield replace(batch, lines=batch.lines[:max_rows], cells=cells, errors=batch.errors[:max_rows])
        if (max_rows := max_rows - len(batch.lines)) <= 0:
            return


def numbered_batch(file_name: str, before: int, count: int, cells: list[pa.Array], fraction_read: float) -> RowBatch:
    """A batch for formats without lines, in which row numbers take their place."""
    return RowBatch(
        file_name, pa.array(np.arange(count) + before + 1), cells, pa.nulls(count, pa.string()), fraction_read
    )


def quote_names(names: Collection[str]) -> str:
    """The first few names in quotes, for a message."""
    shown = ", ".join(f"'{name[:60]}'" for name in islice(names, MAX_LISTED))
    return f"{shown} and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else shown


def with_errors(batch: RowBatch, where: np.ndarray, reason: str) -> RowBatch:
    """Mark rows as malformed. A row keeps its first error."""
    return replace(batch, errors=pc.coalesce(batch.errors, pc.if_else(where, reason, None)))


def as_text(cells: pa.Array, column_name: str) -> pa.Array:
    """Cells of any type as the text that a CSV file would hold, trimmed, and null where empty."""
    try:
        return _clean(_cast_to_text(cells))
    except pa.ArrowException:
        raise InputError(
            f"The column '{column_name}' is not one column of text, numbers or times. Export it again as one of these."
        ) from None


def _cast_to_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # Arrow stores UTC. The column's zone only affects display.
        return pc.binary_join_element_wise(cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string()), "Z", "")
    text = cells.cast(pa.string())
    if pa.types.is_float64(cells.type) and (pc.max(pc.abs(cells)).as_py() or 0) >= 1e9:
        # Arrow would write these with an exponent, which looks like an id or a time that lost its digits.
        is_exact = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))
        return pc.coalesce(pc.if_else(is_exact, cells, None).cast(pa.int64()).cast(pa.string()), text)
    return text


def _clean(cells: pa.Array) -> pa.Array:
    """Normalise text, so that values which look the same are equal in every format."""
    if not pc.all(pc.ascii_is_printable(cells), min_count=0).as_py():
        cells = map_texts(_normalize_text, cells)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, NULL_STRINGS), None, cells)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text.translate(INVISIBLE)))
