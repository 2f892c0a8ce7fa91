"""Text into rows of cells, each with the line on which it starts. The table libraries lose that line."""

import csv
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ml.traces.importing.limits import Limits

MOST_LINES_A_ROW = 100
CELLS = pa.list_(pa.string())


class Splitter:
    """Takes a file's blocks of whole lines, in order."""

    def __init__(self, delimiter: str, limits: Limits, first_line: int = 1, *, trusts_quotes: bool = False) -> None:
        self._delimiter, self._limits, self._first_line = delimiter, limits, first_line
        self._trusts_quotes = trusts_quotes
        self._waiting = ""

    def add(self, block: str) -> None:
        if self._delimiter == " " and ("  " in block or "\n " in block or block.startswith(" ")):  # aligned columns
            block = re.sub(r"(?m)^ +|(?<= ) +", "", block)
        self._waiting += block

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def take_rows(self, *, more_follows: bool) -> tuple[np.ndarray, pa.ListArray]:
        """Line numbers and rows of any width. A row whose quotes do not pair up is null."""
        lines = pc.split_pattern(pa.array([self._waiting]), "\n").flatten()[:-1]
        too_long = pc.index(pc.greater(pc.utf8_length(lines), self._limits.line_length), True).as_py()
        if too_long >= 0:
            raise self._limits.line_too_long(self._first_line + too_long)

        if '"' in self._waiting:
            listed = lines.to_pylist()
            starts, rows, used = _split_quoted(
                listed, self._delimiter, more_follows=more_follows, trusts_quotes=self._trusts_quotes
            )
            self._waiting = "".join(f"{line}\n" for line in listed[used:])
        else:  # the same result, several times faster
            starts, rows, used = np.arange(len(lines)), pc.split_pattern(lines, self._delimiter), len(lines)
            self._waiting = ""
        starts += self._first_line
        self._first_line += used
        return starts, rows

    def take_columns(self, width: int, positions: list[int]) -> tuple[np.ndarray, list[pa.Array]] | None:
        """The fast way, for text in which each line is empty or one whole row. Otherwise None, and nothing is taken."""
        data = self._waiting.encode()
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
        self._waiting = ""
        return lines, columns

    def _is_quoted_plainly(self, data: bytes) -> bool:
        """Arrow makes what it can of stray quotes, so it gets only those that enclose a whole cell on one line."""
        if b'"' not in data:
            return True
        delimiter = rf"\x{ord(self._delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{delimiter}]*)'
        return pc.match_substring_regex(pa.array([data]), rf"\A(?:{cell}[{delimiter}\n])*\z")[0].as_py()


def _split_quoted(
    lines: list[str], delimiter: str, *, more_follows: bool, trusts_quotes: bool
) -> tuple[np.ndarray, pa.ListArray, int]:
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
                if not trusts_quotes and end - position > 1 and _swallows(lines[position:end], delimiter, len(cells)):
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


def _swallows(lines: list[str], delimiter: str, width: int) -> bool:
    """Tell two stray quotes on different rows from one cell with line breaks in it."""
    whole_rows = sum(line.count(delimiter) >= width - 1 for line in (lines[0], lines[-1]))
    return whole_rows == 2 or len(lines) > MOST_LINES_A_ROW
