"""A table's cells in pieces of a good size, and any cell as the text that a CSV file would hold."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError
from ml.traces.reading.table import Batch

PIECE_ROWS = 100_000
BLANKS = pa.array(["", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", r"\N"])


@dataclass(frozen=True)
class Piece:
    rows: pa.Table  # `file`, `line`, `fault`, and the cells of each role
    share_read: float


def pieces(batches: Iterable[Batch], roles: list[str]) -> Iterator[Piece]:
    """Neighbouring batches of the same types are joined, since each piece costs a query."""
    held: list[pa.Table] = []
    count, share_read = 0, 0.0
    for batch in batches:
        if not len(batch.lines):
            continue
        origin = {"file": pa.repeat(batch.file_name, len(batch.lines)), "line": batch.lines, "fault": batch.faults}
        rows = pa.table(origin | dict(zip(roles, batch.cells, strict=True)))
        if held and (count >= PIECE_ROWS or rows.schema != held[0].schema):
            yield Piece(pa.concat_tables(held).combine_chunks(), share_read)
            held, count = [], 0
        held.append(rows)
        count, share_read = count + len(rows), batch.share_read
    if held:
        yield Piece(pa.concat_tables(held).combine_chunks(), share_read)


def as_text(cells: pa.Array, column_name: str) -> pa.Array:
    try:
        return _clean(_spell(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells))
    except pa.ArrowException:
        raise InputError(
            f"The column '{column_name}' is not one column of text, numbers or times. Export it again as one of these."
        ) from None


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
    """Texts that look the same become the same. NUL is padding, and PostgreSQL cannot store it."""
    if not pc.all(pc.ascii_is_printable(cells)).as_py():
        distinct = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", text.replace("\0", "")) for text in distinct.dictionary.to_pylist()]
        cells = pa.array(composed, pa.string()).take(distinct.indices)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, BLANKS), None, cells)
