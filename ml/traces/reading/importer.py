"""The entry point: a file becomes a data set, a list of rejected rows, and a report of what was assumed.

open (any format, as text) -> map the columns -> parse -> plan (decide for the whole file) -> convert -> write
"""

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from ml.contract import REPORT_FILE, InputError, Metrics, Reporter
from ml.traces.reading.columns import map_columns
from ml.traces.reading.converting import convert
from ml.traces.reading.formats import open_table
from ml.traces.reading.limits import Limits
from ml.traces.reading.parameters import ImportParameters, mention
from ml.traces.reading.places import find_crs
from ml.traces.reading.plan import Plan, make_plan
from ml.traces.reading.rejects import MOST_EXAMPLES, write_rejects
from ml.traces.reading.repeated_hour import settle_repeated_hour
from ml.traces.reading.staging import stage
from ml.traces.reading.workspace import Workspace
from ml.traces.reading.writing import Written, write_records
from ml.traces.records import RECORDS_FILE, write_description

DATASET_FOLDER = "dataset"
REJECTED_FILE = "rejected.csv"


def import_traces(parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path) -> Metrics:
    def step(name: str, start: float, end: float, total: float = 1) -> Callable[[float], None]:
        reporter.progress(start, name)
        return lambda done: reporter.progress(start + (end - start) * done / total, name)

    out.mkdir(parents=True, exist_ok=True)
    # Beside the results, because the system's temporary folder is often held in memory.
    with TemporaryDirectory(dir=out) as folder, closing(Workspace(scratch := Path(folder))) as workspace:
        table = open_table(file, parameters, Limits.from_environment(), scratch)
        columns = map_columns(table.column_names, parameters)
        crs = find_crs(parameters.crs or table.crs)
        rows = stage(workspace, table, columns, parameters.time_format, step("Reading the file", 0, 0.45))
        if not rows:
            raise InputError("The file has a header but no rows. Export it again, with its records.")
        plan = make_plan(workspace, columns, crs, parameters)
        convert(workspace, plan, step("Checking the rows", 0.5, 0.75, rows))
        notes = table.notes + columns.notes + plan.notes + settle_repeated_hour(workspace, parameters)
        sorting = step("Sorting the records", 0.75, 0.98, rows)
        written = write_records(workspace, scratch / RECORDS_FILE, plan.is_anonymous, sorting)
        rejects = write_rejects(workspace, columns, scratch / REJECTED_FILE)
        if not written.records:
            raise InputError(f"No row could be kept. {rejects.describe()} Correct the file, or choose other columns.")
        if written.records + rejects.reasons.total() != rows:
            raise RuntimeError(f"Read {rows} rows, but kept {written.records} and rejected {rejects.reasons.total()}.")
        (people,) = workspace.one("SELECT count(DISTINCT person) FROM judged WHERE reason IS NULL")
        notes += _remarks(workspace, plan, written)

        write_description(out / DATASET_FOLDER, plan.timezone, "observed")
        (scratch / RECORDS_FILE).replace(out / DATASET_FOLDER / RECORDS_FILE)
        (scratch / REJECTED_FILE).replace(out / REJECTED_FILE)

    report = {
        "format": 1,
        "columns": columns.names,
        "ignored_columns": columns.ignored,
        "files": table.files,
        "passed_over": table.passed_over,
        "timezone": plan.timezone,
        "notes": notes,
        "reasons": [{"reason": reason, "rows": count} for reason, count in rejects.reasons.most_common()],
        "examples": rejects.examples[:MOST_EXAMPLES],
    }
    (out / REPORT_FILE).write_text(json.dumps(report))
    for note in notes:
        reporter.log(note)
    reporter.progress(1, "Done")
    return {"rows_read": rows, "rows_kept": written.records, "rows_rejected": rows - written.records, "people": people}


def _remarks(workspace: Workspace, plan: Plan, written: Written) -> list[str]:
    """What only the converted rows show."""
    elsewhere, nowhere, first_day, last_day = workspace.one("""
        SELECT count(utc_offset) FILTER (by_place), count(*) FILTER (longitude = 0 AND latitude = 0),
            min(instant)::DATE, max(instant)::DATE
        FROM judged WHERE reason IS NULL
    """)
    (no_accuracy,) = workspace.one("SELECT count(*) FROM parsed WHERE accuracy IS NOT NULL AND metres IS NULL")
    notes = [f"The records run from {first_day} to {last_day} (UTC)."]
    if elsewhere:
        notes.append(
            f"Records where the clock differs from {plan.timezone}: {elsewhere:,}. They keep the local hours of their "
            f"own place{', and their times were read on its clock' if plan.times.has_local_times else ''}. "
            f"{mention('timezone')} puts all records on one clock."
        )
    if no_accuracy:
        notes.append(f"Rows whose accuracy is negative or not a number, and was left empty: {no_accuracy:,}.")
    for role in ("person", "venue", "trajectory"):
        every, twin = workspace.one(f"""
            WITH ids AS (SELECT DISTINCT {role} AS id FROM parsed)
            SELECT bool_and(ends_with(id, '.0')), min(id) FILTER (id || '.0' IN (FROM ids)) FROM ids
        """)
        if every:
            notes.append(f"Every {role} id ends in '.0'. Ids are text, so '7.0' will not match '7' in other data sets.")
        if twin:
            notes.append(f"Both '{twin[:60]}' and '{twin[:60]}.0' are {role} ids. Ids are text, so they count as two.")
    if nowhere:
        notes.append(f"Check-ins at (0, 0) that were kept, because a given split is used whole: {nowhere:,}.")
    if written.duplicates_kept:
        notes.append(f"Duplicates that were kept, because a given split is used whole: {written.duplicates_kept:,}.")
    return notes
