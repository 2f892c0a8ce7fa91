"""What kinds' `forget` functions share."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from ml.spreadsheets import protect

ERASED = "(erased)"
SHORTEST_ID_IN_NAMES = 5  # “Week 7” is not about the person 7
LONGEST_NUMBER_IN_MESSAGES = 9  # digits of a line's number, a count or a date

csv.field_size_limit(2**31 - 1)  # a rejected cell may be as long as its line


def forget_in_csv(path: Path, person: str, *, owner: str, change: Callable[[str, dict[str, str]], str]) -> None:
    """Drop the rows whose `owner` column holds the person, and `change` each other cell, given its column and row."""
    written, whole = protect(person), path.rename(path.with_suffix(".whole"))
    with whole.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames or [])
        writer.writeheader()
        writer.writerows({column: change(column, row) for column in row} for row in reader if row.get(owner) != written)
    whole.unlink()


def hidden(person: str, name: str, instead: str = ERASED) -> str:
    """A name, such as a file's, without the id where it stands as a word of its own."""
    return re.sub(rf"(?<![^\W_]){re.escape(person)}(?![^\W_])", instead, name)


def is_distinctive(person: str) -> bool:
    """Whether a text that has a known person's id can only mean them, as “line 2” and “Vendor 20240101” do not."""
    return len(person) > LONGEST_NUMBER_IN_MESSAGES if person.isdecimal() else len(person) >= SHORTEST_ID_IN_NAMES


def is_in(person: str, text: str) -> bool:
    return hidden(person, text, "") != text
