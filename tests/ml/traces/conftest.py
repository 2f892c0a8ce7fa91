import csv
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from ml.contract import InputError, Reporter
from ml.traces.importing.importer import import_traces
from ml.traces.importing.parameters import ImportParameters
from ml.traces.records import Traces


@dataclass
class ImportResult:
    metrics: dict
    out: Path

    def __post_init__(self):
        self.traces = Traces.read(self.out / "dataset")
        self.records = self.traces.records
        self.report = json.loads((self.out / "report.json").read_text())
        self.notes = " ".join(self.report["notes"])
        with (self.out / "rejected.csv").open(encoding="utf-8", newline="") as file:
            self.rejected = list(csv.DictReader(file))
        self.reasons = {int(row["line"]): row["reason"] for row in self.rejected}
        self.instants = list(self.records.instant.dt.strftime("%Y-%m-%d %H:%M:%S"))
        self.local_hours = list(self.traces.local_times().dt.strftime("%H:%M"))
        assert self.metrics["rows_kept"] == len(self.records)
        assert self.metrics["rows_rejected"] == len(self.rejected)
        assert self.metrics["rows_read"] == len(self.records) + len(self.rejected)


@pytest.fixture
def run_import(tmp_path):
    """Import a file, its bytes, its text or its lines. A refusal must leave nothing behind."""
    numbers = itertools.count()

    def run_import(content, reporter=None, **settings):
        file, out = content, tmp_path / f"out [{next(numbers)}]"
        if not isinstance(content, Path):
            text = "".join(f"{line}\n" for line in content) if isinstance(content, list) else content
            file = tmp_path / "traces.csv"
            file.write_bytes(text.encode() if isinstance(text, str) else text)
        try:
            return ImportResult(
                import_traces(ImportParameters(**settings), out, reporter or Reporter(), file=file), out
            )
        except InputError:
            assert not list(out.glob("*"))
            raise

    return run_import
