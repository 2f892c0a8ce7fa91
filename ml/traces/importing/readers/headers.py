"""Find the header among the first rows of a text file or a sheet."""

import re
from dataclasses import dataclass

import numpy as np

from ml.contract import InputError
from ml.traces.importing.readers.layouts import Layout, find_layout
from ml.traces.importing.roles import RoleMatcher
from ml.traces.importing.table import EmptyFileError

HeadRows = dict[int, list[str]]  # a file's first rows, by line
NUMBER = r"-?\d+([.,]\d+)?"
VALUE_PATTERN = r"(?i)-?\d+[.,]\d+|\d{9,}|.*\d:\d\d.*|(srid=\d+;)?point.*\(.*\d.*"


@dataclass(frozen=True)
class Header:
    names: list[str]
    last_line: int  # the data rows follow this line
    notes: list[str]
    layout: Layout | None = None


def find_header(first_rows: HeadRows, roles: RoleMatcher) -> Header:
    """Take the row with the most known names, or else a known layout, or else the first row of the usual width."""
    if not (rows := trimmed(first_rows)):
        raise EmptyFileError("The file has no rows. Export it again.")
    line = max(rows, key=lambda line: roles.count_known(rows[line]))
    if roles.count_known(rows[line]) < 2:
        if layout := find_layout(rows):
            note = f"There is no header. The layout is that of {layout.name}: {', '.join(layout.columns)}."
            return Header(list(layout.columns), layout.title_lines, [note], layout)
        width = usual_width(rows)
        line = next(line for line, cells in rows.items() if len(cells) >= width)
        if looks_like_record(rows[line]) or _count(VALUE_PATTERN, rows[line]):
            return Header(numbered_names(width), 0, ["There is no header."])

    above = [cells for number, cells in rows.items() if number < line]
    if any(map(looks_like_record, above)):
        raise InputError(f"The header is on line {line}, below rows that look like records. Move it to the top.")
    notes = [f"The header is on line {line}. What stands above it was passed over."] if above else []
    names = [name or fallback for name, fallback in zip(rows[line], numbered_names(len(rows[line])), strict=True)]
    return Header(names, line, notes)


def looks_like_record(cells: list[str]) -> bool:
    return (len(cells) >= 4 and _count(NUMBER, cells) >= 2) or (len(cells) >= 3 and _count(VALUE_PATTERN, cells) >= 2)


def _count(pattern: str, cells: list[str]) -> int:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells)


def numbered_names(width: int) -> list[str]:
    return [f"column {number + 1}" for number in range(width)]


def is_headerless(names: list[str]) -> bool:
    return bool(names) and names == numbered_names(len(names))


def trimmed(rows: HeadRows) -> HeadRows:
    """The rows that hold anything, without their empty last cells."""
    kept = {}
    for line, row in rows.items():
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            kept[line] = cells
    return kept


def usual_width(rows: HeadRows) -> int:
    return int(np.bincount([len(cells) for cells in rows.values()], minlength=1).argmax())
