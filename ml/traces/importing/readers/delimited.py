"""CSV and its dialects."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ml.traces.export_format import TIMEZONE_COLUMN
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.readers.headers import Header, HeadRows, find_header, looks_like_record, trimmed, usual_width
from ml.traces.importing.readers.layouts import find_layout
from ml.traces.importing.readers.text import TextFile
from ml.traces.importing.roles import RoleMatcher
from ml.traces.importing.table import RowBatch, SourceTable

DELIMITERS = "\t;,|"
MAX_CACHED_DIALECTS = 8
STRAY_QUOTE = "A quotation mark is not closed where its value ends"
TOO_FEW = "The row has fewer values than the table has columns"
TOO_MANY = "The row has more values than the table has columns"

MAX_LINES_PER_ROW = 100
CELLS = pa.list_(pa.string())


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    preamble: str  # the lines above the rows

    def fits(self, head: str, roles: RoleMatcher) -> bool:
        """Whether another file has this dialect. That is much cheaper than detecting it again."""
        if layout := self.header.layout:
            rows = [line.split(self.delimiter) for line in head.split("\n")[layout.title_lines :] if line]
            return any(map(layout.fits, rows)) and (layout.fits(rows[0]) or looks_like_record(rows[0]))
        return head.startswith(self.preamble) and roles.count_known(self.header.names) >= 2


def open_delimited(text: TextFile, head: str, roles: RoleMatcher, cache: list[Dialect]) -> SourceTable:
    """``cache`` holds the dialects of the upload's other files. This file's is added to it."""
    member = text.member
    if not (dialect := next((dialect for dialect in cache if dialect.fits(head, roles)), None)):
        dialect = _find_dialect(head, roles, member.limits)
        cache[:] = [dialect, *cache[: MAX_CACHED_DIALECTS - 1]]
    header = dialect.header

    def read(positions: list[int]) -> Iterator[RowBatch]:
        is_export, width = TIMEZONE_COLUMN in header.names, len(header.names)
        splitter = RowSplitter(dialect.delimiter, member.limits, header.last_line + 1, trusts_quotes=is_export)
        for block, fraction_read in text.blocks(header.last_line):
            splitter.add(block)
            if columns := splitter.take_columns(width, positions):
                lines, cells = columns
                yield RowBatch(member.name, pa.array(lines), cells, pa.nulls(len(lines), pa.string()), fraction_read)
            else:
                rows = splitter.take_rows(more_follows=True)
                yield RowBatch(member.name, *_pick_cells(*rows, width, positions), fraction_read)
        if splitter.has_buffered_text:
            yield RowBatch(member.name, *_pick_cells(*splitter.take_rows(more_follows=False), width, positions), 1)

    return SourceTable(header.names, read, text.notes + header.notes, files=[member.name], is_text=True)


def _find_dialect(head: str, roles: RoleMatcher, limits: ImportLimits) -> Dialect:
    """Choose the delimiter that gives the most known column names or, failing that, the most columns."""
    rows_by_delimiter = {delimiter: _head_rows(head, delimiter, limits) for delimiter in DELIMITERS}
    known, _, delimiter = min(
        (
            (-roles.count_known(cells), line, delimiter)
            for delimiter, rows in rows_by_delimiter.items()
            for line, cells in rows.items()
        ),
        default=(0, 0, ""),
    )
    if -known < 2:
        widths = {delimiter: min(usual_width(trimmed(rows)), 4) for delimiter, rows in rows_by_delimiter.items()}
        delimiter = max(
            widths, key=lambda candidate: (bool(find_layout(trimmed(rows_by_delimiter[candidate]))), widths[candidate])
        )
        # Prose has spaces too, so they separate values only between numbers.
        spaced = _head_rows(head, " ", limits) if max(widths.values()) < 2 else {}
        if sum(map(looks_like_record, spaced.values())) >= max(len(trimmed(spaced)) / 2, 1):
            delimiter, rows_by_delimiter[" "] = " ", spaced

    header = find_header(rows_by_delimiter[delimiter], roles)
    if not header.layout:  # a name may hold line breaks
        breaks = "".join(rows_by_delimiter[delimiter].get(header.last_line, [])).count("\n")
        header = replace(header, last_line=header.last_line + breaks)
    return Dialect(delimiter, header, "".join(f"{line}\n" for line in head.split("\n")[: header.last_line]))


def _head_rows(head: str, delimiter: str, limits: ImportLimits) -> HeadRows:
    splitter = RowSplitter(delimiter, limits)
    splitter.add(head)
    lines, rows = splitter.take_rows(more_follows=False)
    return {line: row or [] for line, row in zip(lines.tolist(), rows.to_pylist(), strict=True)}


def _pick_cells(
    lines: np.ndarray, rows: pa.ListArray, width: int, positions: list[int]
) -> tuple[pa.Array, list[pa.Array], pa.Array]:
    """The line numbers, the requested columns and each row's parse error. Blank rows are dropped."""
    cells = pc.utf8_trim_whitespace(rows.values)
    bounds = rows.offsets.to_numpy()
    starts, ends = bounds[:-1], bounds[1:]
    filled_before = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy() > 0)])

    misquoted = rows.is_null().to_numpy(zero_copy_only=False)
    too_few = ends - starts < width
    too_many = filled_before[ends] > filled_before[np.minimum(starts + width, ends)]
    parse_error = np.select([misquoted, too_few, too_many], [1, 2, 3], 0)
    is_row = misquoted | (filled_before[ends] > filled_before[starts])

    starts, parse_error = starts[is_row], parse_error[is_row]
    # A malformed row gives no cells: they may have shifted over from a column that must not be stored.
    picked = [cells.take(pa.array(starts + position, mask=parse_error > 0)) for position in positions]
    return pa.array(lines[is_row]), picked, pa.array([None, STRAY_QUOTE, TOO_FEW, TOO_MANY]).take(parse_error)


class RowSplitter:
    """Splits blocks of whole lines into rows of cells. Unlike the table libraries, it keeps each row's line number."""

    def __init__(
        self, delimiter: str, limits: ImportLimits, first_line: int = 1, *, trusts_quotes: bool = False
    ) -> None:
        self._delimiter, self._limits, self._first_line = delimiter, limits, first_line
        self._trusts_quotes = trusts_quotes
        self._buffer = ""

    def add(self, block: str) -> None:
        if self._delimiter == " " and ("  " in block or "\n " in block or block.startswith(" ")):  # aligned columns
            block = re.sub(r"(?m)^ +|(?<= ) +", "", block)
        self._buffer += block

    @property
    def has_buffered_text(self) -> bool:
        return bool(self._buffer)

    def take_rows(self, *, more_follows: bool) -> tuple[np.ndarray, pa.ListArray]:
        """Line numbers and rows of any width. A row whose quotes do not pair up is null."""
        lines = pc.split_pattern(pa.array([self._buffer]), "\n").flatten()[:-1]
        too_long = pc.index(pc.greater(pc.utf8_length(lines), self._limits.line_length), True).as_py()
        if too_long >= 0:
            raise self._limits.line_too_long(self._first_line + too_long)

        if '"' in self._buffer:
            line_list = lines.to_pylist()
            starts, rows, used = _split_quoted(
                line_list, self._delimiter, more_follows=more_follows, trusts_quotes=self._trusts_quotes
            )
            self._buffer = "".join(f"{line}\n" for line in line_list[used:])
        else:  # the same result, several times faster
            starts, rows, used = np.arange(len(lines)), pc.split_pattern(lines, self._delimiter), len(lines)
            self._buffer = ""
        starts += self._first_line
        self._first_line += used
        return starts, rows

    def take_columns(self, width: int, positions: list[int]) -> tuple[np.ndarray, list[pa.Array]] | None:
        """The fast path, for text in which each line is empty or one whole row. Otherwise None, and no text is used."""
        data = self._buffer.encode()
        lengths = np.diff(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), prepend=-1) - 1
        if not positions or lengths.max() > self._limits.line_length or not self._is_quoted_plainly(data):
            return None
        names = list(map(str, range(width)))
        wanted = {names[position]: pa.string() for position in positions}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=wanted, include_columns=list(wanted)),
            )
        except pa.ArrowInvalid:
            return None
        columns = [pc.utf8_trim_whitespace(table[names[position]].combine_chunks()) for position in positions]
        lines = np.flatnonzero(lengths) + self._first_line
        # A row that is blank in these columns may be blank in all, and so be no row.
        if len(lines) != len(table) or not np.any([pc.binary_length(cells) for cells in columns], axis=0).all():
            return None
        self._first_line += len(lengths)
        self._buffer = ""
        return lines, columns

    def _is_quoted_plainly(self, data: bytes) -> bool:
        """Whether all quotes enclose whole cells on one line. Arrow would silently misread stray ones."""
        if b'"' not in data:
            return True
        delimiter = rf"\x{ord(self._delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{delimiter}]*)'
        return pc.match_substring_regex(pa.array([data]), rf"\A(?:{cell}[{delimiter}\n])*\z")[0].as_py()


def _split_quoted(
    lines: list[str], delimiter: str, *, more_follows: bool, trusts_quotes: bool
) -> tuple[np.ndarray, pa.ListArray, int]:
    """Also returns the number of lines used. The last ones wait for the next block, in which a quote may close."""
    last_start = len(lines) - MAX_LINES_PER_ROW if more_follows else len(lines)
    starts: list[int] = []
    rows: list[tuple[str, ...] | None] = []
    position = 0
    while position < last_start:
        resumed_at = position
        remaining = (f"{lines[index]}\n" for index in range(resumed_at, len(lines)))
        reader = csv.reader(remaining, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                end = resumed_at + reader.line_num
                needs_check = end - position > 1 and not trusts_quotes
                if needs_check and _spans_whole_rows(lines[position:end], delimiter, len(cells)):
                    raise csv.Error
                starts.append(position)
                rows.append(tuple(cells))
                position = end
                if position >= last_start:
                    break
        except csv.Error:  # a stray quote costs its own line and no other
            starts.append(position)
            rows.append(None)
            position += 1
    return np.array(starts, np.int64), pa.array(rows, CELLS), position


def _spans_whole_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a multi-line cell is really two stray quotes on different rows."""
    whole_rows = sum(line.count(delimiter) >= width - 1 for line in (lines[0], lines[-1]))
    return whole_rows == 2 or len(lines) > MAX_LINES_PER_ROW
