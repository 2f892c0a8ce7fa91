"""Everything that is decided once for a whole file, before any row is converted."""

from dataclasses import dataclass
from typing import get_args

from ml.contract import InputError
from ml.traces.export_format import ORIGIN_COLUMN, TIMEZONE_COLUMN
from ml.traces.importing.columns import AXES
from ml.traces.importing.findings import Findings
from ml.traces.importing.other_times import check_other_times, find_other_times, find_proofs, prove_clock
from ml.traces.importing.parameters import UnsettledError, mention
from ml.traces.importing.places import AGREEING_SHARE, Places, find_crs, sample_points, settle_places
from ml.traces.importing.table import Table, listed
from ml.traces.importing.time_parsing import in_kept_years
from ml.traces.importing.times import Times, infer_clock, read_offsets, settle_times, warn_of_clock
from ml.traces.importing.workspace import Workspace
from ml.traces.records import SCHEMA, Origin
from ml.traces.timezones import is_timezone, offsets_at

STAMP_OFFSET = "nullif(stamp_offset, 0)"  # a stamp in UTC says nothing about the local clock


@dataclass(frozen=True)
class Plan:
    places: Places
    times: Times
    timezone: str
    zone_follows_place: bool
    own_offset: str  # SQL over `parsed`: the local offset that the file gives a record, in seconds
    owner: str  # person or, in an anonymous data set, trajectory
    has_points: bool  # in one column
    carried: list[str]  # the columns of a record that `parsed` holds as they are


def make_plan(workspace: Workspace, table: Table, found: Findings) -> Plan:
    _read_marks(workspace, found)
    settings, columns = found.settings, found.columns
    found.timezone, column_offset = settings.timezone, read_offsets(workspace, found)
    crs, offset = find_crs(settings.crs or table.crs), f"coalesce(nullif({column_offset}, 0), {STAMP_OFFSET})"
    places = settle_places(workspace, found, crs, offset)
    sample = sample_points(workspace, places)
    found.points = sample[["longitude", "latitude"]].to_numpy()
    found.timezone = timezone = settings.timezone or (sample["zone"].mode()[0] if len(sample) else "UTC")
    if not settings.timezone:
        found.notes.append(
            f"The time zone, {timezone}, was found from the coordinates. {mention('timezone')} sets another one."
        )

    times = settle_times(workspace, found, column_offset)
    others = [] if found.is_export else find_other_times(workspace, table.read, found, places, times)
    if times.clockless and not times.clock:
        times = infer_clock(times, found, prove_clock(others, columns.names["time"]))
    elif times.clockless and settings.clock:
        contrary = [name for clock, name in find_proofs(others).items() if clock != settings.clock]
        found.warnings += [warn_of_clock(f"the column '{name}' shows") for name in contrary]
    if (places.swapped or "axis_order" in settings.earlier) and not settings.axis_order:
        found.settled["axis_order"] = "latitude-first" if places.swapped else "longitude-first"
    check_other_times(others, found, times.clock or "local")
    own_offset, owner = _trusted_offset(workspace, found, places, times), "person"
    if "trajectory" in columns.positions and not workspace.one("SELECT count(person) FROM parsed")[0]:
        owner = "trajectory"
        found.notes.append(
            f"The trajectories are anonymous. If a column names their people, set {mention('person_column')}."
        )
    carried = [name for name in SCHEMA.names if name in (columns.positions | columns.marks).keys() - AXES]
    return Plan(places, times, timezone, not settings.timezone, own_offset, owner, "point" in columns.names, carried)


def _read_marks(workspace: Workspace, found: Findings) -> None:
    """What an export says about its data set."""
    query = f"""SELECT list(DISTINCT {TIMEZONE_COLUMN}), list(DISTINCT coalesce({ORIGIN_COLUMN}, 'observed'))
        FROM parsed WHERE fault IS NULL
    """
    zones, origins = workspace.one(query) if found.columns.marks else ([], [])
    if not zones:
        return
    if len(origins) > 1 or origins[0] not in get_args(Origin):
        raise InputError(
            f"'{ORIGIN_COLUMN}' must be one of {', '.join(get_args(Origin))} throughout, but the rows are "
            f"{listed(sorted(origins))}. Import them apart, or remove the column to take all as observed."
        )
    found.origin, found.is_export = origins[0], None not in zones
    if not (named := sorted(filter(None, zones))) or found.settings.timezone:
        return
    if len(named) > 1 or not is_timezone(named[0]):
        raise InputError(
            f"A data set has one time zone, but '{TIMEZONE_COLUMN}' holds {listed(named)}. Set {mention('timezone')}."
        )
    found.notes.append(f"The time zone, {named[0]}, is the one in the column '{TIMEZONE_COLUMN}'.")
    found.settings = found.settings.model_copy(update={"timezone": named[0]})


def _trusted_offset(workspace: Workspace, found: Findings, places: Places, times: Times) -> str:
    is_vouched_for = found.is_export or "offset" in found.columns.chosen
    trusted = ["NULL"]
    for offset, words in ((times.column_offset, "in the offset column"), (STAMP_OFFSET, "written in the times")):
        is_column = offset != STAMP_OFFSET
        agreeing = _agreeing_share(workspace, places, times, offset)
        if agreeing is None or agreeing >= AGREEING_SHARE or (is_column and is_vouched_for):
            trusted.append(offset)
            if agreeing is not None:
                found.notes.append(f"Local hours follow the offsets {words}.")
            continue
        mismatch = f"The offsets {words} do not match the clocks at the coordinates"
        if is_column and times.has_local_times and not found.settings.timezone:
            raise UnsettledError(
                f"{mismatch}. To use them anyway, name the column in {mention('offset_column')}; "
                f"to pass over them, set {mention('timezone')}."
            )
        found.notes.append(f"{mismatch}, so local hours follow the time zone instead.")
    return f"coalesce({', '.join(trusted)})"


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
