"""The steps from a table to records, which an import takes on the whole upload and a preview on a sample.

map the columns -> parse -> plan (decide for the whole file) -> convert -> sort and write
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ml.contract import InputError, Reporter
from ml.traces.reading.columns import Columns, map_columns
from ml.traces.reading.converting import convert
from ml.traces.reading.marks import TIMEZONE_COLUMN
from ml.traces.reading.other_times import OtherTime, check_other_times, find_other_times, prove_clock
from ml.traces.reading.parameters import ImportParameters, UnsettledError, mention
from ml.traces.reading.paths import check_files_are_people
from ml.traces.reading.places import find_crs, sample_points, settle_places
from ml.traces.reading.plan import STAMP_OFFSET, Plan, make_plan, read_marks
from ml.traces.reading.rejects import Rejects, write_rejects
from ml.traces.reading.remarks import remark_on_days, remark_on_records
from ml.traces.reading.repeated_hour import settle_repeated_hour
from ml.traces.reading.rhythm import check_local_clock, check_utc_clock
from ml.traces.reading.staging import stage
from ml.traces.reading.table import Table, listed
from ml.traces.reading.text import ENCODING
from ml.traces.reading.times import Times, note_clock, read_offsets, refuse_hinted_zone, settle_times
from ml.traces.reading.workspace import Workspace
from ml.traces.reading.writing import write_records
from ml.traces.records import Origin, write_description

DATASET_FOLDER = "dataset"
REJECTED_FILE = "rejected.csv"


@dataclass
class Findings:
    """Filled in step by step, so that a problem leaves all that was found before it."""

    columns: Columns | None = None
    rows_read: int = 0
    projection: str | None = None
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # a sample, in no order
    timezone: str | None = None
    origin: Origin = "observed"
    time_format: str | None = None
    settled: dict[str, str] = field(default_factory=dict)  # the settings that were left empty and the file proved
    rows_kept: int = 0
    people: int = 0
    rejects: Rejects = field(default_factory=Rejects)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the notes that call for a look

    @property
    def reasons(self) -> list[dict[str, str | int]]:
        return [{"reason": reason, "rows": rows} for reason, rows in self.rejects.reasons.most_common()]


def take_steps(table: Table, settings: ImportParameters, folder: Path, reporter: Reporter, found: Findings) -> None:
    """Write ``DATASET_FOLDER`` and ``REJECTED_FILE`` into the empty ``folder``, among scratch files."""

    def step(name: str, start: float, end: float, total: float = 1) -> Callable[[float], None]:
        reporter.progress(start, name)
        return lambda done: reporter.progress(start + (end - start) * done / total, name)

    found.columns = columns = map_columns(table.column_names, settings)
    found.notes += table.notes + columns.notes
    if columns.doubts:  # names that were read in the wrong encoding are never recognised
        raise InputError(" ".join([columns.doubts[0], *[note for note in table.notes if ENCODING in note][:1]]))
    find_crs(settings.crs or table.crs)  # before the long read

    with closing(Workspace(folder)) as workspace:
        reading = step("Reading the file", 0, 0.35)
        found.rows_read = rows = stage(workspace, table, columns, settings.time_format, reading)
        found.notes[:] = table.notes + columns.notes  # with those of the files that were opened late
        if not rows:
            raise InputError("The file has a header but no rows. Export it again, with its records.")
        found.notes = table.notes + columns.notes  # reading adds some
        plan = _settle(workspace, table, columns, settings, found)
        convert(workspace, plan, step("Checking the rows", 0.45, 0.65, rows))
        check_files_are_people(workspace, columns)
        if plan.times.clockless and not plan.times.clock and check_local_clock(workspace, columns, settings):
            found.notes.append("The daily rhythm fits local times better than UTC.")
            found.settled["clock"] = "local"
        if plan.times.is_inherited:
            check_utc_clock(workspace, columns, plan.timezone)
        found.notes += settle_repeated_hour(workspace, settings)

        write_description(folder / DATASET_FOLDER, plan.timezone, found.origin)
        sorting = step("Sorting the records", 0.65, 0.95, rows)
        written = write_records(workspace, folder / DATASET_FOLDER, plan, sorting)
        found.rows_kept, found.people = written.records, 0 if plan.is_anonymous else written.owners
        swapped = plan.places.swapped and "point" not in columns.positions
        found.columns = columns.swapped() if swapped else columns
        found.rejects = rejects = write_rejects(workspace, columns, folder / REJECTED_FILE, swapped=swapped)
        if written.records + rejects.reasons.total() != rows:
            raise RuntimeError(f"Read {rows} rows, but kept {written.records} and rejected {rejects.reasons.total()}.")
        if not written.records:
            is_time = any(word in rejects.reasons.most_common(1)[0][0] for word in ("time cannot", "count since"))
            remedy = f"set {mention('time_format')}" if is_time else "correct the file"
            raise UnsettledError(f"No row could be kept. {rejects.describe()} Choose other columns, or {remedy}.")

        days, warnings = remark_on_days(workspace)
        found.warnings += warnings + [
            f"Earlier files were {earlier}, but this one is {found.settled[name]}. Check that its source is the same."
            for name, earlier in settings.earlier.items()
            if found.settled.get(name, earlier) != earlier
        ]
        if table.empty_files:
            found.warnings.append(f"There are no rows in {listed(table.empty_files)}. Check that the export was whole.")
        found.notes += days + found.warnings + remark_on_records(workspace, plan, written)


def _settle(workspace: Workspace, table: Table, columns: Columns, settings: ImportParameters, found: Findings) -> Plan:
    stated = read_marks(workspace, columns, settings)
    found.origin = stated.origin
    if stated.timezone and not settings.timezone:
        found.notes.append(f"The time zone, {stated.timezone}, is the one in the column '{TIMEZONE_COLUMN}'.")
        settings = settings.model_copy(update={"timezone": stated.timezone})
    found.timezone = settings.timezone

    column_offset = read_offsets(workspace, columns, found.notes)
    crs, own_offset = find_crs(settings.crs or table.crs), f"coalesce(nullif({column_offset}, 0), {STAMP_OFFSET})"
    places = settle_places(workspace, columns, crs, settings, own_offset, is_export=stated.is_export)
    sample = sample_points(workspace, places)
    found.projection, found.points = places.in_words, sample[["longitude", "latitude"]].to_numpy()
    found.notes += places.notes
    found.timezone = timezone = settings.timezone or (sample["zone"].mode()[0] if len(sample) else "UTC")
    if not settings.timezone:
        found.notes.append(
            f"The time zone, {timezone}, was found from the coordinates. {mention('timezone')} sets another one."
        )

    times = settle_times(workspace, columns, settings, column_offset, is_export=stated.is_export)
    found.notes += times.notes
    found.warnings += times.warnings
    if times.proven_order:
        found.settled["date_order"] = times.proven_order
    others = [] if stated.is_export else find_other_times(workspace, table.read, columns, places, times, settings)
    if times.clockless and not times.clock:
        times = _settle_clock(times, others, columns, settings, found)
    if (places.swapped or "axis_order" in settings.earlier) and not settings.axis_order:
        found.settled["axis_order"] = "latitude-first" if places.swapped else "longitude-first"
    found.time_format = times.in_words
    found.notes += check_other_times(others, columns, times.clock or "local")
    plan = make_plan(workspace, columns, places, times, settings, timezone, is_export=stated.is_export)
    found.notes += plan.notes
    return plan


def _settle_clock(
    times: Times, others: list[OtherTime], columns: Columns, settings: ImportParameters, found: Findings
) -> Times:
    """Of times whose clock no setting, name or layout gives. With no proof, local stays an assumption."""
    if proof := prove_clock(others, columns.names["time"]):
        clock, other = proof
        found.settled["clock"] = clock
        found.notes.append(note_clock(clock, f"the column '{other}' shows"))
        return replace(times, clock=clock)
    if not settings.timezone:
        refuse_hinted_zone(columns, times)
    earlier = settings.earlier.get("clock")
    found.notes.append(note_clock(earlier or "local", earlier and "in earlier files"))
    return replace(times, clock="utc", is_inherited=True) if earlier == "utc" else times
