"""The state of an import. Each step adds to it, so a preview can show what was known when a step failed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ml.traces.importing.columns import ColumnMapping
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.rejects import Rejects
from ml.traces.importing.table import SourceTable
from ml.traces.records import Origin


@dataclass
class ImportState:
    settings: ImportParameters  # with the time zone filled in, if an export states it
    columns: ColumnMapping = field(default_factory=ColumnMapping)
    rows_read: int = 0
    origin: Origin = "observed"
    is_export: bool = False  # every row comes from an export
    projection: str | None = None
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # a sample, in no order
    timezone: str | None = None
    time_format: str | None = None
    detected: dict[str, str] = field(default_factory=dict)  # values that the file proved, by the setting left empty
    rows_kept: int = 0
    people: int = 0
    rejects: Rejects = field(default_factory=Rejects)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the notes that the analyst should check

    def report(self, table: SourceTable) -> dict[str, Any]:
        """The part of the report that an import and a preview share."""
        return {
            "format": 1,
            "files": table.files,
            "passed_over": table.skipped,
            "time_format": self.time_format,
            "timezone": self.timezone,
            "projection": self.projection,
            "notes": self.notes,
            "warnings": self.warnings,
            "reasons": [{"reason": reason, "rows": rows} for reason, rows in self.rejects.reasons.most_common()],
        }
