"""What an import has found out and decided. Each step adds to it, so a problem leaves all that was found before."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ml.traces.importing.columns import Columns
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.rejects import Rejects
from ml.traces.importing.table import Table
from ml.traces.records import Origin


@dataclass
class Findings:
    settings: ImportParameters  # an export's time zone counts as set
    columns: Columns = field(default_factory=Columns)
    rows_read: int = 0
    origin: Origin = "observed"
    is_export: bool = False  # in every row
    projection: str | None = None
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # a sample, in no order
    timezone: str | None = None
    time_format: str | None = None
    settled: dict[str, str] = field(default_factory=dict)  # the settings that were left empty and the file proved
    rows_kept: int = 0
    people: int = 0
    rejects: Rejects = field(default_factory=Rejects)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the notes that call for a look

    def report(self, table: Table) -> dict[str, Any]:
        """What the reports of an import and of its preview share."""
        return {
            "format": 1,
            "files": table.files,
            "passed_over": table.passed_over,
            "time_format": self.time_format,
            "timezone": self.timezone,
            "projection": self.projection,
            "notes": self.notes,
            "warnings": self.warnings,
            "reasons": [{"reason": reason, "rows": rows} for reason, rows in self.rejects.reasons.most_common()],
        }
