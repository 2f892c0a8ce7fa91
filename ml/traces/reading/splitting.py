"""Text into rows of cells, each with the line on which it starts. The table libraries lose that line."""

import csv
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.reading.limits import Limits

BLOCK_CHARACTERS = 4_000_000
MOST_LINES_A_ROW = 100
CELLS = pa.list_(pa.string())


def split_rows(text: TextIO, delimiter: str, limits: Limits) -> Iterator[tuple[np.ndarray, pa.ListArray]]:
    """Blocks of line numbers and rows. A row whose quotes do not pair up is null. ``text`` has universal newlines."""
    first_line, held_back = 1, ""
    while True:
        fresh = text.read(BLOCK_CHARACTERS) + text.readline(limits.line_length + 1)
        block = held_back + fresh.replace("\ufeff", "").replace("\x1a", "")  # byte order marks, DOS's end of file
        if not block:
            return
        lines = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
        too_long = pc.index(pc.greater(pc.utf8_length(lines), limits.line_length), True).as_py()
        if too_long >= 0:
            raise limits.line_too_long(first_line + too_long)

        if '"' in block:
            listed = lines.to_pylist()
            starts, rows, used = _split_quoted(listed, delimiter, more_follows=bool(fresh))
            held_back = "".join(f"{line}\n" for line in listed[used:])
        else:  # the same result, several times faster
            starts, rows, used = np.arange(len(lines)), pc.split_pattern(lines, delimiter), len(lines)
            held_back = ""
        yield starts + first_line, rows
        first_line += used


def _split_quoted(lines: list[str], delimiter: str, *, more_follows: bool) -> tuple[np.ndarray, pa.ListArray, int]:
    """Also says how many lines were used: the last ones wait for the next block, in which a quote may close."""
    last_start = len(lines) - MOST_LINES_A_ROW if more_follows else len(lines)
    starts: list[int] = []
    rows: list[tuple[str, ...] | None] = []
    position = 0
    while position < last_start:
        resumed_at = position
        following = (f"{lines[index]}\n" for index in range(resumed_at, len(lines)))
        reader = csv.reader(following, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for cells in reader:
                end = resumed_at + reader.line_num
                if end - position > 1 and _swallows_rows(lines[position:end], delimiter, len(cells)):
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


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Tell two stray quotes on different rows from one cell with line breaks in it."""
    whole_rows = sum(line.count(delimiter) >= width - 1 for line in (lines[0], lines[-1]))
    return whole_rows == 2 or len(lines) > MOST_LINES_A_ROW
