"""CSV downloads that are safe to open in a spreadsheet, and whose text can be had back exactly."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

# Apostrophes may come first, so that '=1 and =1 stay two texts once each has gained one.
FORMULA_START = r"'*[=+\-@\t\r]"
# No spreadsheet runs these, and an apostrophe would stop an id like -85 from joining back to its source.
SIGNED_NUMBER = r"[-+][0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?"
ROUNDED_ID = r"\d([.,]\d+)?[eE]\+\d+"  # what a spreadsheet leaves of a long one: 1.23E+15
_NEEDS_APOSTROPHE = re.compile(rf"(?!{SIGNED_NUMBER}\Z){FORMULA_START}")
_HAS_APOSTROPHE = f"^'({FORMULA_START})"


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write rows, with an apostrophe before any text that a spreadsheet would run. Open ``file`` with newline=""."""
    writer = csv.writer(file)
    writer.writerow(header)
    writer.writerows([protect(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def protect(text: str) -> str:
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def unprotect(cell: str) -> str:
    return re.sub(_HAS_APOSTROPHE, r"\1", cell)
