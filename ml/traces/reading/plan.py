"""Everything that is decided once for a whole file, before any row is converted."""

from dataclasses import dataclass
from typing import get_args

from ml.contract import InputError
from ml.traces.reading.clocks import offsets_at
from ml.traces.reading.columns import Columns
from ml.traces.reading.marks import ORIGIN_COLUMN, TIMEZONE_COLUMN
from ml.traces.reading.parameters import ImportParameters, UnsettledError, is_timezone, mention
from ml.traces.reading.places import AGREEING_SHARE, Places, sample_points
from ml.traces.reading.table import listed
from ml.traces.reading.time_parsing import in_kept_years
from ml.traces.reading.times import Times
from ml.traces.reading.workspace import Workspace
from ml.traces.records import SCHEMA, Origin

STAMP_OFFSET = "nullif(stamp_offset, 0)"  # a stamp in UTC says nothing about the local clock


@dataclass(frozen=True)
class Stated:
    """What an export says about its data set."""

    timezone: str | None = None
    origin: Origin = "observed"
    is_export: bool = False  # in every row


@dataclass(frozen=True)
class Plan:
    places: Places
    times: Times
    timezone: str
    zone_follows_place: bool
    own_offset: str  # SQL over `parsed`: the local offset that the file gives a record, in seconds
    is_anonymous: bool
    carried: list[str]  # the columns of a record that `parsed` holds as they are
    notes: list[str]


def read_marks(workspace: Workspace, columns: Columns, settings: ImportParameters) -> Stated:
    if not columns.marks:
        return Stated()
    zones, origins = workspace.one(f"""
        SELECT list(DISTINCT {TIMEZONE_COLUMN}), list(DISTINCT coalesce({ORIGIN_COLUMN}, 'observed'))
        FROM parsed WHERE fault IS NULL
    """)
    if not zones:
        return Stated()
    if len(origins) > 1 or origins[0] not in get_args(Origin):
        raise InputError(
            f"'{ORIGIN_COLUMN}' must be one of {', '.join(get_args(Origin))} throughout, but the rows are "
            f"{listed(sorted(origins))}. Import them apart, or remove the column to take all as observed."
        )
    named = sorted(filter(None, zones))
    if named and not settings.timezone and (len(named) > 1 or not is_timezone(named[0])):
        raise InputError(
            f"A data set has one time zone, but '{TIMEZONE_COLUMN}' holds {listed(named)}. Set {mention('timezone')}."
        )
    return Stated(named[0] if named else None, origins[0], None not in zones)


def make_plan(
    workspace: Workspace,
    columns: Columns,
    places: Places,
    times: Times,
    settings: ImportParameters,
    timezone: str,
    *,
    is_export: bool,
) -> Plan:
    """``timezone`` holds everywhere if the settings have one, and else where the coordinates have no other."""
    notes: list[str] = []
    trusted = ["NULL"]
    for offset, words in ((times.column_offset, "in the offset column"), (STAMP_OFFSET, "written in the times")):
        is_column = offset != STAMP_OFFSET
        agreeing = _agreeing_share(workspace, places, times, offset)
        if agreeing is None or agreeing >= AGREEING_SHARE or (is_column and (is_export or "offset" in columns.chosen)):
            trusted.append(offset)
            if agreeing is not None:
                notes.append(f"Local hours follow the offsets {words}.")
            continue
        mismatch = f"The offsets {words} do not match the clocks at the coordinates"
        if is_column and times.has_local_times and not settings.timezone:
            raise UnsettledError(
                f"{mismatch}. To use them anyway, name the column in {mention('offset_column')}; "
                f"to pass over them, set {mention('timezone')}."
            )
        notes.append(f"{mismatch}, so local hours follow the time zone instead.")

    is_anonymous = "trajectory" in columns.positions and not workspace.one("SELECT count(person) FROM parsed")[0]
    if is_anonymous:
        notes.append(f"The trajectories are anonymous. If a column names their people, set {mention('person_column')}.")
    given = (columns.positions | columns.marks).keys() - {"longitude", "latitude"}
    carried = [name for name in SCHEMA.names if name in given]
    own_offset = f"coalesce({', '.join(trusted)})"
    return Plan(places, times, timezone, not settings.timezone, own_offset, is_anonymous, carried, notes)


def _agreeing_share(workspace: Workspace, places: Places, times: Times, offset: str) -> float | None:
    """Of the offsets, those of people's own clocks. Others come from a server, or have JavaScript's reversed sign."""
    if not workspace.one(f"SELECT count({offset}) FROM parsed")[0]:
        return None
    instant = f"{times.wall} - to_seconds(coalesce({times.clock_offset}, {times.column_offset}, 0))"
    also = f"({offset})::DOUBLE AS given, {instant} AS instant"
    sample = sample_points(workspace, places, also, f"{offset} IS NOT NULL AND {in_kept_years(times.wall)}")
    if sample.empty:
        return None
    return float((sample["given"] == offsets_at(sample["instant"].to_numpy(), sample["zone"].array)).mean())
