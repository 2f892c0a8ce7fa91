"""What an import would do, found by taking its steps on a sample."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pyarrow as pa

from ml.contract import REPORT_FILE, InputError, Metrics, Reporter
from ml.traces.importing.cells import as_text
from ml.traces.importing.findings import Findings
from ml.traces.importing.formats import open_table
from ml.traces.importing.limits import Limits
from ml.traces.importing.parameters import ImportParameters, UnsettledError, mention
from ml.traces.importing.steps import DATASET_FOLDER, take_steps
from ml.traces.importing.table import Batch, Table, first_rows
from ml.traces.records import Traces

SAMPLE_ROWS = 50_000
MOST_FILES_READ_WHOLE = 20
SHOWN_ROWS = 8
SHOWN_POINTS = 2_000
LONGEST_CELL = 200
MAY_SETTLE = "Only a sample was read here, so the whole file may settle it."


class Sample:
    """Reads like a table, but stops early."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.is_whole: bool | None = None

    def read(self, positions: list[int]) -> Iterator[Batch]:
        """The first call finds out whether the sample is all there is."""
        table = self._table
        if self.is_whole is None and (not table.read_sample or len(table.files) <= MOST_FILES_READ_WHOLE):
            batches = list(first_rows(table.read(positions), SAMPLE_ROWS + 1))
            self.is_whole = sum(len(batch.lines) for batch in batches) <= SAMPLE_ROWS
            if self.is_whole or not table.read_sample:
                return first_rows(iter(batches), SAMPLE_ROWS)
        return first_rows((table.read if self.is_whole else table.read_sample or table.read)(positions), SAMPLE_ROWS)


def preview_traces(parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path) -> Metrics:
    """Writes only the report. Its `rows` show every column, so it must be kept no longer than the upload."""
    out.mkdir(parents=True, exist_ok=True)
    found, rows, by_hour, problem = Findings(parameters), [], [0] * 24, None
    table = Table([], lambda _: iter(()))
    sample = Sample(table)
    with TemporaryDirectory(dir=out) as scratch:
        try:
            table = open_table(file, parameters, Limits.from_environment(), Path(scratch))
            rows, sample, folder = _shown_rows(table), Sample(table), Path(mkdtemp(dir=scratch))
            take_steps(replace(table, read=sample.read), folder, reporter, found)
            traces = Traces.read(folder / DATASET_FOLDER)
            by_hour = np.bincount(traces.local_times().dt.hour, minlength=24).tolist()
            found.points = np.random.default_rng(0).permutation(traces.records[["longitude", "latitude"]].to_numpy())
        except InputError as error:
            problem = error

    may_settle = isinstance(problem, UnsettledError) and not sample.is_whole
    counts = {"rows_read": found.rows_read, "rows_kept": found.rows_kept, "people": found.people}
    report = found.report(table) | {
        **counts,
        "column_names": table.column_names,
        "rows": rows,
        "columns": found.columns.positions,
        "points": found.points[:SHOWN_POINTS].round(6).tolist(),
        "records_by_hour": by_hour,
        "is_whole": bool(sample.is_whole),
        "problem": f"{problem} {MAY_SETTLE}" if may_settle else problem and str(problem),
        "may_settle": may_settle,
        "asks": [name for name in ImportParameters.model_fields if mention(name).removesuffix(")") in str(problem)],
    }
    (out / REPORT_FILE).write_text(json.dumps(report))
    reporter.progress(1, "Done")
    return {**counts}


def _shown_rows(table: Table) -> list[list[str]]:
    """A column that cannot be read is no problem until it is mapped."""
    try:
        batches = list(first_rows(table.read(list(range(len(table.column_names)))), 4 * SHOWN_ROWS))
    except InputError:
        return []
    rows = [
        list(cells)
        for batch in batches
        for fault, *cells in zip(batch.faults.to_pylist(), *map(_shown_cells, batch.cells), strict=True)
        if not fault
    ]
    return rows[:SHOWN_ROWS]


def _shown_cells(cells: pa.Array) -> list[str]:
    try:
        return [(text or "")[:LONGEST_CELL] for text in as_text(cells, "").to_pylist()]
    except InputError:
        return ["…"] * len(cells)
