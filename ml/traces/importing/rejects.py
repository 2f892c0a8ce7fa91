"""The rows that were not kept: rejected.csv, and the counts and examples for the report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml.spreadsheets import unprotect, write_csv
from ml.traces.export_format import APOSTROPHE_COLUMN
from ml.traces.importing.appending import Target
from ml.traces.importing.columns import ColumnMapping
from ml.traces.importing.workspace import Workspace

DUPLICATE = "The row repeats an earlier record"
ERASED = "The person was erased from this data set"
MAX_EXAMPLES = 20
EXAMPLES_PER_REASON = 3
MAX_EXAMPLE_LENGTH = 100
REJECTED_ROWS = f"""
    SELECT "row", reason FROM resolved WHERE reason IS NOT NULL
    UNION ALL SELECT "row", '{DUPLICATE}' FROM duplicates ORDER BY "row"
"""


@dataclass
class Rejects:
    reasons: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, Any]] = field(default_factory=list)
    erased: set[str] = field(default_factory=set)  # the ids of erased people that the file has

    def add(self, reason: str, cells: dict[str, Any], roles: list[str]) -> None:
        self.reasons[reason] += 1
        if self.reasons[reason] <= EXAMPLES_PER_REASON:
            origin = {key: cells.get(key) for key in ("file", "line", "person")}
            values = [(cells[role] or "")[:MAX_EXAMPLE_LENGTH] for role in roles]
            self.examples.append({**origin, "reason": reason, "values": values})

    def describe(self, columns: ColumnMapping) -> str:
        """The commonest reasons, each with its first example. Values are in the file's order of columns."""
        sentences = []
        for reason, rows in self.reasons.most_common(3):
            first = next(example for example in self.examples if example["reason"] == reason)
            cells = [cell for _, cell in sorted(zip(columns.positions.values(), first["values"], strict=True))]
            values = f": {', '.join(cells)}" if any(cells) else ""
            sentences.append(f"{reason} ({rows:,} of {self.reasons.total():,}, as on line {first['line']}{values}).")
        return " ".join(sentences)


def write_rejects(
    workspace: Workspace, columns: ColumnMapping, path: Path, target: Target | None, *, swapped: bool
) -> Rejects:
    rejects, roles = Rejects(), list(columns.positions)
    header = list(dict.fromkeys(["file", "line", "reason", "person", *roles]))

    def rows() -> Iterator[list[Any]]:
        for batch in workspace.batches(REJECTED_ROWS):
            raw_rows = workspace.raw_rows.lookup(batch["row"].to_numpy())
            for reason, cells in zip(batch["reason"].to_pylist(), raw_rows, strict=True):
                if swapped:
                    cells["longitude"], cells["latitude"] = cells["latitude"], cells["longitude"]
                if cells.get("person") and (cells.get(APOSTROPHE_COLUMN) or "").lower() == "true":
                    cells["person"] = unprotect(cells["person"])  # as in the records, or an erasure would miss it
                if reason == ERASED or (target and target.is_erased(cells.get("person"))):
                    rejects.erased.add(cells.get("person") or "")
                    reason, cells = ERASED, dict.fromkeys(header) | {"file": "", "line": cells["line"]}
                rejects.add(reason, cells, roles)
                cells["reason"] = reason
                yield [cells.get(name) for name in header]

    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, header, rows())
    return rejects
