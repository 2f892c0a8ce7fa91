"""The preview of an import: it runs the import's own steps on a sample, and reports what they found."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import pyarrow as pa

from ml.contract import REPORT_FILE, InputError, Metrics, Reporter
from ml.traces.importing.importer import DATASET_FOLDER, run_import
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.parameters import ImportParameters, InconclusiveError, mention
from ml.traces.importing.readers.formats import open_table
from ml.traces.importing.state import ImportState
from ml.traces.importing.table import RowBatch, SourceTable, as_text, first_rows
from ml.traces.records import Traces

SAMPLE_ROWS = 50_000
MAX_FILES_READ_WHOLE = 20
SHOWN_ROWS = 8
SHOWN_POINTS = 2_000
MAX_CELL_LENGTH = 200
SAMPLE_NOTE = "Only a sample was read here, so the whole file may settle it."


class SampledReader:
    """Reads a table, but stops after ``SAMPLE_ROWS`` rows."""

    def __init__(self, table: SourceTable) -> None:
        self._table = table
        self.is_whole: bool | None = None

    def read(self, positions: list[int]) -> Iterator[RowBatch]:
        """The first call finds out whether the sample is the whole table."""
        table = self._table
        if self.is_whole is None and (not table.read_sample or len(table.files) <= MAX_FILES_READ_WHOLE):
            batches = list(first_rows(table.read(positions), SAMPLE_ROWS + 1))
            self.is_whole = sum(len(batch.lines) for batch in batches) <= SAMPLE_ROWS
            if self.is_whole or not table.read_sample:
                return first_rows(iter(batches), SAMPLE_ROWS)
        return first_rows((table.read if self.is_whole else table.read_sample or table.read)(positions), SAMPLE_ROWS)


def preview_traces(
    parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path, append_to: dict[str, Any] | None = None
) -> Metrics:
    """Writes only the report. Its `rows` show every column, so it must be kept no longer than the upload."""
    out.mkdir(parents=True, exist_ok=True)
    state, rows, by_hour, problem = ImportState.start(parameters, append_to), [], [0] * 24, None
    table = SourceTable([], lambda _: iter(()))
    sample = SampledReader(table)
    with TemporaryDirectory(dir=out) as scratch:
        try:
            table = open_table(file, state.settings, ImportLimits.from_environment(), Path(scratch))
            rows, sample, folder = _shown_rows(table), SampledReader(table), Path(mkdtemp(dir=scratch))
            run_import(replace(table, read=sample.read), folder, reporter, state)
            traces = Traces.read(folder / DATASET_FOLDER)
            by_hour = np.bincount(traces.local_times().dt.hour, minlength=24).tolist()
            state.points = np.random.default_rng(0).permutation(traces.records[["longitude", "latitude"]].to_numpy())
        except InputError as error:
            problem = error

    may_settle = isinstance(problem, InconclusiveError) and not sample.is_whole
    counts = {"rows_read": state.rows_read, "rows_kept": state.rows_kept, "people": state.people}
    report = state.report(table) | {
        **counts,
        "column_names": table.column_names,
        "rows": rows,
        "columns": state.columns.positions,
        "points": state.points[:SHOWN_POINTS].round(6).tolist(),
        "records_by_hour": by_hour,
        "is_whole": bool(sample.is_whole),
        "problem": f"{problem} {SAMPLE_NOTE}" if may_settle else problem and str(problem),
        "may_settle": may_settle,
        "asks": [name for name in ImportParameters.model_fields if mention(name).removesuffix(")") in str(problem)],
    }
    (out / REPORT_FILE).write_text(json.dumps(report))
    reporter.progress(1, "Done")
    return {**counts}


def _shown_rows(table: SourceTable) -> list[list[str]]:
    """The first rows as text. An unreadable column is an error only once it is mapped."""
    try:
        batches = list(first_rows(table.read(list(range(len(table.column_names)))), 4 * SHOWN_ROWS))
    except InputError:
        return []
    rows = [
        list(cells)
        for batch in batches
        for parse_error, *cells in zip(batch.errors.to_pylist(), *map(_shown_cells, batch.cells), strict=True)
        if not parse_error
    ]
    return rows[:SHOWN_ROWS]


def _shown_cells(cells: pa.Array) -> list[str]:
    try:
        return [(text or "")[:MAX_CELL_LENGTH] for text in as_text(cells, "").to_pylist()]
    except InputError:
        return ["…"] * len(cells)
