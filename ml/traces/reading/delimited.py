"""CSV and its dialects: the encoding, the delimiter, and where the rows begin."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError
from ml.traces.reading.columns import count_known_names
from ml.traces.reading.file_settings import FileSettings
from ml.traces.reading.layouts import find_layout, looks_like_data
from ml.traces.reading.limits import MEGABYTE, Limits
from ml.traces.reading.splitting import split_rows
from ml.traces.reading.table import Batch, Table
from ml.traces.reading.unpacking import unpack

DELIMITERS = "\t;,|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ENCODING_SAMPLE_BYTES = 8 * MEGABYTE
HEAD_LINES = 200

NOT_TEXT = (
    "The file is not Parquet, nor text in UTF-8, cp1252 or UTF-16 with a byte order mark. "
    f"If it is text, set {FileSettings.mention('encoding')}, such as utf-16-le or cp1251."
)
STRAY_QUOTE = "A quotation mark is not closed where its value ends"
TOO_FEW = "The row has fewer values than the table has columns"
TOO_MANY = "The row has more values than the table has columns"

Rows = dict[int, list[str]]  # by line


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: list[str]
    header_line: int  # 0 where there is no header
    notes: list[str]


def open_delimited(path: Path, parameters: FileSettings, limits: Limits) -> Table:
    encoding = parameters.encoding or _find_encoding(path, limits)
    undecodable = InputError(
        f"The file is not {encoding} text throughout. Set {FileSettings.mention('encoding')}, such as cp1252, or save it as UTF-8."
    )
    try:
        with unpack(path, limits) as content, io.TextIOWrapper(io.BufferedReader(content), encoding) as text:
            head = "".join(text.readline(limits.line_length + 1) for _ in range(HEAD_LINES))
        if "\0" in head[:4]:
            raise InputError(NOT_TEXT)
        dialect = _find_dialect(head, parameters, limits)
    except UnicodeError:
        raise undecodable from None

    def read(positions: list[int]) -> Iterator[Batch]:
        try:
            with unpack(path, limits) as content, io.TextIOWrapper(io.BufferedReader(content), encoding) as text:
                for lines, rows in split_rows(text, dialect.delimiter, limits):
                    yield Batch(path.name, *_pick_cells(lines, rows, dialect, positions), content.share_read)
        except UnicodeError:
            raise undecodable from None

    assumed = encoding == "cp1252" and not parameters.encoding
    notes = (
        [f"The text was read as cp1252. If names look garbled, set {FileSettings.mention('encoding')}."]
        if assumed
        else []
    )
    return Table(dialect.names, read, notes + dialect.notes, files=[path.name])


def _find_encoding(path: Path, limits: Limits) -> str:
    with unpack(path, limits) as content:
        sample = content.read(ENCODING_SAMPLE_BYTES)
    line_end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
    if len(sample) == ENCODING_SAMPLE_BYTES and line_end > 0:
        sample = sample[: line_end + line_end % 2]  # between characters, in one byte or two
    # The first that decodes wins. Ranked by how much they look like prose, tables in UTF-8 can lose to cp1252.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    possible = [encoding for match in matches for encoding in match.could_be_from_charset]
    if not possible:
        raise InputError(NOT_TEXT)
    return min(possible, key=ENCODINGS.index)


def _find_dialect(head: str, parameters: FileSettings, limits: Limits) -> Dialect:
    """The header is the row with the most known names, under whichever delimiter brings them out."""
    readings = {delimiter: _head_rows(head, delimiter, limits) for delimiter in DELIMITERS}
    if not any(readings.values()):
        raise InputError("The file has no rows. Export it again.")
    known, line, delimiter = min(
        (-count_known_names(cells, parameters), line, delimiter)
        for delimiter, rows in readings.items()
        for line, cells in rows.items()
    )
    if -known >= 2:
        return _with_header(delimiter, readings[delimiter], line)

    delimiter = max(DELIMITERS, key=lambda delimiter: min(_usual_width(readings[delimiter]), 4))
    rows = readings[delimiter]
    width = _usual_width(rows)
    if layout := find_layout(list(rows.values())):
        note = f"The file has no header. It was read in the layout of {layout.name}: {', '.join(layout.columns)}."
        return Dialect(delimiter, list(layout.columns), 0, [note])
    line = next(line for line, cells in rows.items() if len(cells) >= width)
    if looks_like_data(rows[line]):
        return Dialect(delimiter, [f"column {number + 1}" for number in range(width)], 0, ["The file has no header."])
    return _with_header(delimiter, rows, line)


def _with_header(delimiter: str, rows: Rows, line: int) -> Dialect:
    above = [cells for number, cells in rows.items() if number < line]
    if any(map(looks_like_data, above)):
        raise InputError(f"The header is on line {line}, below rows that look like records. Move it to the top.")
    notes = [f"The header is on line {line}. What stands above it was passed over."] if above else []
    return Dialect(delimiter, [name or f"column {number + 1}" for number, name in enumerate(rows[line])], line, notes)


def _head_rows(head: str, delimiter: str, limits: Limits) -> Rows:
    """The rows that hold anything, without their empty last cells."""
    found = {}
    for lines, rows in split_rows(io.StringIO(head), delimiter, limits):
        for line, row in zip(lines.tolist(), rows.to_pylist(), strict=True):
            cells = [cell.strip() for cell in row or []]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                found[line] = cells
    return found


def _usual_width(rows: Rows) -> int:
    return int(np.bincount([len(cells) for cells in rows.values()], minlength=1).argmax())


def _pick_cells(
    lines: np.ndarray, rows: pa.ListArray, dialect: Dialect, positions: list[int]
) -> tuple[pa.Array, list[pa.Array], pa.Array]:
    cells = pc.utf8_trim_whitespace(rows.values)
    bounds = rows.offsets.to_numpy()
    starts, ends = bounds[:-1], bounds[1:]
    filled_before = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy() > 0)])
    width = len(dialect.names)

    misquoted = rows.is_null().to_numpy(zero_copy_only=False)
    too_few = ends - starts < width
    too_many = filled_before[ends] > filled_before[np.minimum(starts + width, ends)]
    fault = np.select([misquoted, too_few, too_many], [1, 2, 3], 0)
    is_row = (lines > dialect.header_line) & (misquoted | (filled_before[ends] > filled_before[starts]))

    starts, fault = starts[is_row], fault[is_row]
    # A faulty row gives no cells: they may have slid over from a column that must not be stored.
    picked = [cells.take(pa.array(starts + position, mask=fault > 0)) for position in positions]
    return pa.array(lines[is_row]), picked, pa.array([None, STRAY_QUOTE, TOO_FEW, TOO_MANY]).take(fault)
