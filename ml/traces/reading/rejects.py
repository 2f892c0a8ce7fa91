"""The account of the rows that were not kept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ml.spreadsheets import write_csv
from ml.traces.reading.columns import Columns
from ml.traces.reading.workspace import Workspace

DUPLICATE = "The row repeats an earlier record"
MOST_EXAMPLES = 20
EXAMPLES_A_REASON = 3
LONGEST_EXAMPLE_VALUE = 100


@dataclass
class Rejects:
    reasons: Counter[str] = field(default_factory=Counter)
    examples: list[dict[str, Any]] = field(default_factory=list)

    def add(self, line: int, reason: str, values: list[str]) -> None:
        self.reasons[reason] += 1
        if self.reasons[reason] <= EXAMPLES_A_REASON:
            shortened = [value[:LONGEST_EXAMPLE_VALUE] for value in values]
            self.examples.append({"line": line, "reason": reason, "values": shortened})

    def describe(self) -> str:
        """The commonest reasons, each with its first example."""
        sentences = []
        for reason, rows in self.reasons.most_common(3):
            first = next(example for example in self.examples if example["reason"] == reason)
            values = f": {', '.join(first['values'])}" if any(first["values"]) else ""
            sentences.append(f"{reason} ({rows:,} of {self.reasons.total():,}, as on line {first['line']}{values}).")
        return " ".join(sentences)


def write_rejects(workspace: Workspace, columns: Columns, path: Path) -> Rejects:
    values = ", ".join(f"""coalesce("{role}", '') AS "{role}" """ for role in columns.names)
    query = f"""
        SELECT file, line, reason, {values} FROM parsed JOIN (
            SELECT "row", reason FROM judged WHERE reason IS NOT NULL
            UNION ALL SELECT "row", '{DUPLICATE}' FROM duplicates
        ) USING ("row") ORDER BY "row"
    """
    rejects = Rejects()

    def rows() -> Iterator[tuple[Any, ...]]:
        for batch in workspace.batches(query):
            for row in zip(*batch.to_pydict().values(), strict=True):
                rejects.add(row[1], row[2], list(row[3:]))
                yield row

    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ["file", "line", "reason", *columns.names], rows())
    return rejects
