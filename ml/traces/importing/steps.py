"""The steps from a table to records, which an import takes on the whole upload and a preview on a sample.

map the columns -> parse -> plan (decide for the whole file) -> convert -> sort and write
"""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ml.contract import InputError, Reporter
from ml.traces.importing.columns import map_columns
from ml.traces.importing.converting import convert
from ml.traces.importing.findings import Findings
from ml.traces.importing.parameters import UnsettledError, mention
from ml.traces.importing.places import find_crs
from ml.traces.importing.plan import make_plan
from ml.traces.importing.readers.paths import check_files_are_people
from ml.traces.importing.rejects import write_rejects
from ml.traces.importing.remarks import remark_on_days, remark_on_records
from ml.traces.importing.repeated_hour import settle_repeated_hour
from ml.traces.importing.rhythm import check_clock
from ml.traces.importing.staging import stage
from ml.traces.importing.table import Table, listed
from ml.traces.importing.text import ENCODING
from ml.traces.importing.time_parsing import NO_DATE, NOT_A_COUNT, UNREADABLE
from ml.traces.importing.times import note_clock
from ml.traces.importing.workspace import Workspace
from ml.traces.importing.writing import write_records
from ml.traces.records import write_description

DATASET_FOLDER = "dataset"
REJECTED_FILE = "rejected.csv"
REMEDIES = {UNREADABLE: "time_format", NOT_A_COUNT: "time_format", NO_DATE: "date_column"}  # by a row's reason


def take_steps(table: Table, folder: Path, reporter: Reporter, found: Findings) -> None:
    """Write ``DATASET_FOLDER`` and ``REJECTED_FILE`` into the empty ``folder``, among scratch files."""

    def step(name: str, start: float, end: float, total: float = 1) -> Callable[[float], None]:
        reporter.progress(start, name)
        return lambda done: reporter.progress(start + (end - start) * done / total, name)

    settings = found.settings
    found.columns = columns = map_columns(table.column_names, settings)
    found.notes += table.notes + columns.notes
    if columns.doubts:  # names that were read in the wrong encoding are never recognised
        raise InputError(" ".join([columns.doubts[0], *[note for note in table.notes if ENCODING in note][:1]]))
    find_crs(settings.crs or table.crs)  # before the long read

    with closing(Workspace(folder)) as workspace:
        reading = step("Reading the file", 0, 0.35)
        found.rows_read = rows = stage(workspace, table, columns, settings.time_format, reading)
        found.notes = table.notes + columns.notes  # with those of the files that were opened late
        if not rows:
            raise InputError("The file has a header but no rows. Export it again, with its records.")
        plan = make_plan(workspace, table, found)
        convert(workspace, plan, step("Checking the rows", 0.45, 0.65, rows))
        check_files_are_people(workspace, columns)
        if plan.times.is_inferred:
            check_clock(workspace, found, plan)
        found.time_format = plan.times.in_words
        if plan.times.clockless:
            found.notes.append(note_clock(plan.times))
        settle_repeated_hour(workspace, found)

        write_description(folder / DATASET_FOLDER, plan.timezone, found.origin)
        sorting = step("Sorting the records", 0.65, 0.95, rows)
        written = write_records(workspace, folder / DATASET_FOLDER, plan, sorting)
        found.rows_kept = written.records
        swapped = plan.places.swapped and not plan.has_points
        found.columns = columns.swapped() if swapped else columns
        found.rejects = rejects = write_rejects(workspace, columns, folder / REJECTED_FILE, swapped=swapped)
        if written.records + rejects.reasons.total() != rows:
            raise RuntimeError(f"Read {rows} rows, but kept {written.records} and rejected {rejects.reasons.total()}.")
        if not written.records:
            ((reason, _),) = rejects.reasons.most_common(1)
            remedy = f"set {mention(REMEDIES[reason])}" if reason in REMEDIES else "correct the file"
            reasons = rejects.describe(found.columns)
            raise UnsettledError(f"No row could be kept. {reasons} Choose other columns, or {remedy}.")

        remark_on_days(workspace, found)
        found.warnings += [
            f"Earlier files were {earlier}, but this one is {found.settled[name]}. Check that its source is the same."
            for name, earlier in settings.earlier.items()
            if found.settled.get(name, earlier) != earlier
        ]
        if table.empty_files:
            found.warnings.append(f"There are no rows in {listed(table.empty_files)}. Check that the export was whole.")
        found.notes += found.warnings
        remark_on_records(workspace, found, plan, written)
