"""A table's cells in pieces of a good size, and any cell as the text that a CSV file would hold."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError
from ml.traces.importing.table import Batch

PIECE_ROWS = 131_072
INVISIBLE = str.maketrans("", "", "\0\x1a\ufeff")  # padding, DOS's end of file, byte order marks
BLANKS = pa.array(["", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", r"\N"])


@dataclass(frozen=True)
class Piece:
    first_row: int  # rows are counted from 0 in the order read
    rows: pa.RecordBatch  # `file`, `line`, `fault`, and the cells of each role
    share_read: float


def pieces(batches: Iterable[Batch], roles: list[str]) -> Iterator[Piece]:
    """Neighbouring batches of the same types are joined, since each piece costs several queries."""
    held: list[pa.RecordBatch] = []
    first_row, count, share_read = 0, 0, 0.0
    for batch in batches:
        whole = _as_rows(batch, roles)
        for start in range(0, len(whole), PIECE_ROWS):
            rows = whole.slice(start, PIECE_ROWS)
            if held and (count + len(rows) > PIECE_ROWS or rows.schema != held[0].schema):
                yield Piece(first_row, pa.concat_batches(held), share_read)
                held, first_row, count = [], first_row + count, 0
            held.append(rows)
            count, share_read = count + len(rows), batch.share_read
    if held:
        yield Piece(first_row, pa.concat_batches(held), share_read)


def _as_rows(batch: Batch, roles: list[str]) -> pa.RecordBatch:
    cells = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in batch.cells]
    if batch.faults.null_count < len(batch.faults):
        # A faulty row's cells may have slid over from a column that must not be stored.
        sound = pa.array(np.arange(len(batch.faults)), mask=batch.faults.is_valid().to_numpy(zero_copy_only=False))
        cells = [column.take(sound) for column in cells]
    file = pa.DictionaryArray.from_arrays(np.zeros(len(batch.lines), np.int32), [batch.file_name])
    origin = {"file": file, "line": batch.lines, "fault": batch.faults.cast(pa.string())}
    return pa.record_batch(origin | dict(zip(roles, cells, strict=True)))


class Originals:
    """The mapped cells as the file gave them, set aside for the few rows that a message or the rejects quote."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._first_rows: list[int] = []

    def keep(self, piece: Piece) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(str(self._folder / str(piece.first_row)), piece.rows.schema, options=options) as file:
            file.write_batch(piece.rows)
        self._first_rows.append(piece.first_row)

    def quote(self, rows: np.ndarray) -> Iterator[dict[str, Any]]:
        """The file, the line and the text of each role, for rows in rising order."""
        by_piece = np.split(rows, rows.searchsorted(self._first_rows[1:]))
        for first_row, wanted in zip(self._first_rows, by_piece, strict=True):
            if len(wanted):
                with pa.OSFile(str(self._folder / str(first_row))) as file:
                    found = pa.ipc.open_file(file).get_batch(0).take(wanted - first_row)
                texts = {role: as_text(found[role], role) for role in found.schema.names[3:]}
                yield from pa.table({"file": found["file"], "line": found["line"], **texts}).to_pylist()


def as_text(cells: pa.Array, column_name: str) -> pa.Array:
    try:
        return _clean(_spell(cells))
    except pa.ArrowException:
        raise InputError(
            f"The column '{column_name}' is not one column of text, numbers or times. Export it again as one of these."
        ) from None


def map_texts(change: Callable[[str], str], texts: pa.Array) -> pa.Array:
    distinct = texts.dictionary_encode()
    return pa.array(map(change, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)


def _spell(cells: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # A column's zone is only how it is displayed.
        return pc.binary_join_element_wise(cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string()), "Z", "")
    text = cells.cast(pa.string())
    if pa.types.is_float64(cells.type) and (pc.max(pc.abs(cells)).as_py() or 0) >= 1e9:
        # Arrow writes these with an exponent, which would pass for an id or a time that lost its digits.
        is_exact = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))
        return pc.coalesce(pc.if_else(is_exact, cells, None).cast(pa.int64()).cast(pa.string()), text)
    return text


def _clean(cells: pa.Array) -> pa.Array:
    """Texts that look the same become the same, whichever format they came in."""
    if not pc.all(pc.ascii_is_printable(cells), min_count=0).as_py():
        cells = map_texts(_plain, cells)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, BLANKS), None, cells)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text.translate(INVISIBLE)))
