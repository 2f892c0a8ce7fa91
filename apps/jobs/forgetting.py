"""What kinds' `forget` functions share."""

import csv
import io
from collections.abc import Callable, Iterable
from pathlib import Path

from ml.spreadsheets import write_csv

ERASED = "(erased)"

csv.field_size_limit(2**31 - 1)  # a rejected cell may be as long as its line


def forget_in_csv(
    path: Path, person: str, *, owner: str, mentions: Callable[[str], bool] = lambda column: False
) -> None:
    """Drop the rows whose `owner` column holds the person, and blank their id in the columns that may mention it."""
    written, whole = _as_written(person), path.rename(path.with_suffix(".whole"))
    with whole.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames or [])
        writer.writeheader()
        writer.writerows(
            {column: ERASED if cell == written and mentions(column) else cell for column, cell in row.items()}
            for row in reader
            if row.get(owner) != written
        )
    whole.unlink()


def without_quotes_of(person: str, notes: Iterable[str]) -> list[str]:
    return [note for note in notes if f"'{person[:60]}'" not in note]


def _as_written(text: str) -> str:
    write_csv(buffer := io.StringIO(newline=""), ["id"], [[text]])
    buffer.seek(0)
    return list(csv.reader(buffer))[1][0]
