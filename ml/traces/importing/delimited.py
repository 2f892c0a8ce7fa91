"""CSV and its dialects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.export_format import TIMEZONE_COLUMN
from ml.traces.importing.headers import Header, Rows, find_header, looks_like_record, trimmed, usual_width
from ml.traces.importing.layouts import find_layout
from ml.traces.importing.limits import Limits
from ml.traces.importing.names import Roles
from ml.traces.importing.splitting import Splitter
from ml.traces.importing.table import Batch, Table
from ml.traces.importing.text import Text

DELIMITERS = "\t;,|"
MOST_DIALECTS_KEPT = 8
STRAY_QUOTE = "A quotation mark is not closed where its value ends"
TOO_FEW = "The row has fewer values than the table has columns"
TOO_MANY = "The row has more values than the table has columns"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    top: str  # the lines above the rows

    def fits(self, head: str, roles: Roles) -> bool:
        """Whether another file is written the same way. This costs far less than finding out afresh."""
        if layout := self.header.layout:
            rows = [line.split(self.delimiter) for line in head.split("\n")[layout.title_lines :] if line]
            return any(map(layout.fits, rows)) and (layout.fits(rows[0]) or looks_like_record(rows[0]))
        return head.startswith(self.top) and roles.count_known(self.header.names) >= 2


def open_delimited(text: Text, head: str, roles: Roles, seen: list[Dialect]) -> Table:
    """``seen`` holds the dialects of the upload's other files, and gains this one's."""
    member = text.member
    if not (dialect := next((dialect for dialect in seen if dialect.fits(head, roles)), None)):
        dialect = _find_dialect(head, roles, member.limits)
        seen[:] = [dialect, *seen[: MOST_DIALECTS_KEPT - 1]]
    header = dialect.header

    def read(positions: list[int]) -> Iterator[Batch]:
        is_export, width = TIMEZONE_COLUMN in header.names, len(header.names)
        splitter = Splitter(dialect.delimiter, member.limits, header.last_line + 1, trusts_quotes=is_export)
        for block, share_read in text.blocks(header.last_line):
            splitter.add(block)
            if regular := splitter.take_columns(width, positions):
                lines, cells = regular
                yield Batch(member.name, pa.array(lines), cells, pa.nulls(len(lines), pa.string()), share_read)
            else:
                rows = splitter.take_rows(more_follows=True)
                yield Batch(member.name, *_pick_cells(*rows, width, positions), share_read)
        if splitter.is_waiting:
            yield Batch(member.name, *_pick_cells(*splitter.take_rows(more_follows=False), width, positions), 1)

    return Table(header.names, read, text.notes + header.notes, files=[member.name], is_text=True)


def _find_dialect(head: str, roles: Roles, limits: Limits) -> Dialect:
    """The delimiter is the one that brings out the most known names or, failing that, the most columns."""
    readings = {delimiter: _head_rows(head, delimiter, limits) for delimiter in DELIMITERS}
    known, _, delimiter = min(
        (
            (-roles.count_known(cells), line, delimiter)
            for delimiter, rows in readings.items()
            for line, cells in rows.items()
        ),
        default=(0, 0, ""),
    )
    if -known < 2:
        widths = {delimiter: min(usual_width(trimmed(rows)), 4) for delimiter, rows in readings.items()}
        delimiter = max(widths, key=lambda each: (bool(find_layout(trimmed(readings[each]))), widths[each]))
        # Prose has spaces too, so they separate values only between numbers.
        spaced = _head_rows(head, " ", limits) if max(widths.values()) < 2 else {}
        if sum(map(looks_like_record, spaced.values())) >= max(len(trimmed(spaced)) / 2, 1):
            delimiter, readings[" "] = " ", spaced

    header = find_header(readings[delimiter], roles)
    if not header.layout:  # a name may hold line breaks
        breaks = "".join(readings[delimiter].get(header.last_line, [])).count("\n")
        header = replace(header, last_line=header.last_line + breaks)
    return Dialect(delimiter, header, "".join(f"{line}\n" for line in head.split("\n")[: header.last_line]))


def _head_rows(head: str, delimiter: str, limits: Limits) -> Rows:
    splitter = Splitter(delimiter, limits)
    splitter.add(head)
    lines, rows = splitter.take_rows(more_follows=False)
    return {line: row or [] for line, row in zip(lines.tolist(), rows.to_pylist(), strict=True)}


def _pick_cells(
    lines: np.ndarray, rows: pa.ListArray, width: int, positions: list[int]
) -> tuple[pa.Array, list[pa.Array], pa.Array]:
    cells = pc.utf8_trim_whitespace(rows.values)
    bounds = rows.offsets.to_numpy()
    starts, ends = bounds[:-1], bounds[1:]
    filled_before = np.concatenate([[0], np.cumsum(pc.binary_length(cells).to_numpy() > 0)])

    misquoted = rows.is_null().to_numpy(zero_copy_only=False)
    too_few = ends - starts < width
    too_many = filled_before[ends] > filled_before[np.minimum(starts + width, ends)]
    fault = np.select([misquoted, too_few, too_many], [1, 2, 3], 0)
    is_row = misquoted | (filled_before[ends] > filled_before[starts])

    starts, fault = starts[is_row], fault[is_row]
    # A faulty row gives no cells: they may have slid over from a column that must not be stored.
    picked = [cells.take(pa.array(starts + position, mask=fault > 0)) for position in positions]
    return pa.array(lines[is_row]), picked, pa.array([None, STRAY_QUOTE, TOO_FEW, TOO_MANY]).take(fault)
