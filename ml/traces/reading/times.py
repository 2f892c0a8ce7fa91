"""What a file's times mean: the order of its dates, the unit of its counts, and whose clock they show."""

import re
import time
from dataclasses import dataclass

from ml.contract import InputError
from ml.traces.reading.columns import Columns
from ml.traces.reading.parameters import MICROSECONDS_IN, ImportParameters, mention
from ml.traces.reading.parsing import LARGEST_OFFSET
from ml.traces.reading.workspace import Workspace

EARLIEST_COUNT = 315_532_800  # 1980. From then until next year, a count fits one unit at most.
YEAR = 366 * 86_400
NAMES_UTC = r"(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z])"
NAMES_AN_OFFSET = r"(utc|gmt) ?[+-] ?0?[1-9]"
NAMES_A_ZONE = (
    r"(?<![a-z])([ecmp][sd]?t|[cew]es?t|a[cew][sd]t|nz[sd]t|[bhijk]st|msk|sgt|hkt|eastern|central|mountain|pacific)(?![a-z])"
    r"|(africa|america|asia|australia|europe)/"
)
ZONE_COLUMN = r"tz|time.?zone(.?name)?"
LEAST_PROOF = 0.1  # of the dates. Fewer may be slips of the hand in a file that has the other order.


@dataclass(frozen=True)
class Times:
    """SQL over `parsed`."""

    wall: str  # what the clock showed
    clock_offset: str  # that clock's offset from UTC in seconds; null where it is the local clock
    column_offset: str  # the offset column in seconds
    has_local_times: bool
    notes: list[str]


def settle_times(workspace: Workspace, columns: Columns, settings: ImportParameters) -> Times:
    notes: list[str] = []
    counted = _read_counts(workspace, settings.time_format, notes)
    written = _read_dates(workspace, settings, notes)
    zoneless, counts, uses_date = workspace.one(
        f"SELECT count({written}) FILTER (stamp_offset IS NULL), count({counted}), bool_or(uses_date) FROM parsed"
    )

    name = f"{columns.names['time']} {columns.names['date'] if uses_date else ''}".casefold()
    named_utc = bool(re.search(NAMES_UTC, name)) and not re.search(NAMES_AN_OFFSET, name)
    named_local = "local" in name
    if zoneless and not (settings.clock or settings.timezone or named_utc or named_local):
        _refuse_hinted_zone(name, columns)
    if "time" not in columns.chosen:
        _refuse_bare_dates(workspace, written, columns)
    if counts and named_local and not settings.clock:
        raise InputError(
            f"Counts since 1970 are UTC as a rule, but the column '{columns.names['time']}' says local. "
            f"Set {mention('clock')} to local or utc."
        )
    counts_are_local = named_local and settings.clock == "local"
    is_utc = settings.clock == "utc" if settings.clock else named_utc
    if zoneless and not settings.clock:
        reading = "UTC, as the column's name says" if is_utc else "local times"
        notes.append(f"Times without a zone were read as {reading}. {mention('clock')} changes that.")

    clock_offset = f"""CASE WHEN since_1970 IS NOT NULL THEN {"NULL" if counts_are_local else 0}
        ELSE coalesce(stamp_offset, {0 if is_utc else "NULL"}) END"""
    has_local_times = bool((zoneless and not is_utc) or (counts and counts_are_local))
    column_offset = _read_offsets(workspace, notes)
    return Times(f"coalesce({counted}, {written})", clock_offset, column_offset, has_local_times, notes)


def _refuse_hinted_zone(time_name: str, columns: Columns) -> None:
    """The file says that its times belong to some zone, which need not be the one at the coordinates."""
    hints = [name for name in columns.ignored if re.fullmatch(ZONE_COLUMN, name.casefold())]
    if re.search(f"{NAMES_AN_OFFSET}|{NAMES_A_ZONE}", time_name):
        hints.insert(0, columns.names["time"])
    if hints:
        raise InputError(
            f"The column '{hints[0]}' names an offset or a zone that the times do not carry. "
            f"Set {mention('timezone')} to the zone whose clock they show, or {mention('clock')} to local or utc."
        )


def _refuse_bare_dates(workspace: Workspace, written: str, columns: Columns) -> None:
    dates, all_midnight = workspace.one(
        f"SELECT count({written}), bool_and({written} = date_trunc('day', {written})) FROM parsed"
    )
    if dates > 1 and all_midnight:
        raise InputError(
            f"Every time in '{columns.names['time']}' is midnight, so it seems to hold dates alone. Name the column "
            f"with the time of day in {mention('time_column')}, or name this one there to keep the midnights."
        )


def _read_counts(workspace: Workspace, unit: str | None, notes: list[str]) -> str:
    if unit in MICROSECONDS_IN:
        count = f"since_1970 * {MICROSECONDS_IN[unit]:e}"
        return f"make_timestamp((CASE WHEN abs({count}) < 1e18 THEN {count} END)::BIGINT)"
    latest = time.time() + YEAR
    fits = {
        unit: f"since_1970 BETWEEN {EARLIEST_COUNT * 1e6 / size:e} AND {latest * 1e6 / size:e}"
        for unit, size in MICROSECONDS_IN.items()
    }
    found = workspace.one(f"SELECT {', '.join(f'bool_or({fit})' for fit in fits.values())} FROM parsed")
    if units := [unit for unit, is_found in zip(fits, found, strict=True) if is_found]:
        notes.append(f"Times were read as {' and '.join(units)} since 1970.")
    cases = " ".join(f"WHEN {fits[unit]} THEN since_1970 * {size:e}" for unit, size in MICROSECONDS_IN.items())
    return f"make_timestamp((CASE {cases} END)::BIGINT)"


def _read_dates(workspace: Workspace, settings: ImportParameters, notes: list[str]) -> str:
    def example(condition: str) -> str:
        return f"""arg_min(format('''{{}}'' on line {{}}', concat_ws(' ', "date", "time"), line), "row")
            FILTER ({condition})"""

    day_first, month_first, either, short_years, proven = workspace.one(f"""
        SELECT {example("wall_month_first IS NULL")}, {example("wall_day_first IS NULL")},
            {example("wall_day_first <> wall_month_first")}, bool_or(short_year),
            avg((wall_day_first IS NULL OR wall_month_first IS NULL)::INTEGER)
        FROM parsed WHERE coalesce(wall_day_first, wall_month_first) IS NOT NULL
    """)
    if short_years:
        notes.append("In dates with a two-digit year, the year was taken to come last.")
    order = settings.date_order
    if not order:
        remedy = f"Set {mention('date_order')} to day-first or month-first."
        if day_first and month_first:
            raise InputError(f"{day_first} has the day first, but {month_first} has the month first. {remedy}")
        if either and not (day_first or month_first):
            raise InputError(f"{either} could have the day or the month first, and no other date tells. {remedy}")
        if either and proven < LEAST_PROOF:
            raise InputError(
                f"Too few dates tell the order of day and month; {day_first or month_first} is one. {remedy}"
            )
        order = "month-first" if month_first else "day-first"
        if proof := day_first or month_first:
            notes.append(f"Dates were read {order}, as {proof} must be.")
    return f"coalesce(wall, wall_{order.replace('-', '_')})"


def _read_offsets(workspace: Workspace, notes: list[str]) -> str:
    """Real offsets lie between 1 and 14 hours, so their size gives the unit away."""
    (usual,) = workspace.one("SELECT mode(abs(offset_number)) FROM parsed WHERE offset_clock IS NULL AND offset_number")
    unit, size = ("hours", 3600) if (usual or 0) < 60 else ("minutes", 60) if usual < 3600 else ("seconds", 1)
    if usual:
        notes.append(f"The offsets from UTC were read as {unit}.")
    seconds = f"coalesce(offset_clock, offset_number * {size})"
    return f"CASE WHEN abs({seconds}) <= {LARGEST_OFFSET} AND {seconds} % 900 = 0 THEN {seconds} END"
