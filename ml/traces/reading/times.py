"""What a file's times mean: the order of its dates, the unit of its counts, and whose clock they show."""

import re
import time
from dataclasses import dataclass

import numpy as np

from ml.contract import InputError
from ml.traces.reading.columns import Columns
from ml.traces.reading.marks import OFFSET_COLUMN
from ml.traces.reading.names import NAMES_AN_OFFSET, named_clock
from ml.traces.reading.parameters import MICROSECONDS_IN, ImportParameters, UnsettledError, mention
from ml.traces.reading.time_parsing import LARGEST_OFFSET
from ml.traces.reading.workspace import Workspace

EARLIEST_COUNT = 315_532_800  # 1980. From then until next year, a count fits one unit at most.
LATEST_COUNT = 1e11  # seconds; far past any year that is kept, and short of what overflows
YEAR = 366 * 86_400
NAMES_A_ZONE = (
    r"(?<![a-z])([ecmp][sd]?t|[cew]es?t|a[cew][sd]t|nz[sd]t|[bhijk]st|msk|sgt|hkt|eastern|central|mountain|pacific)(?![a-z])"
    r"|(africa|america|asia|australia|europe)/"
)
ZONE_COLUMN = r"(tz|time.?zone)(.?(name|id))?"
LEAST_PROOF = 0.1  # of the dates. Fewer may be slips of the hand in a file that has the other order.


@dataclass(frozen=True)
class Times:
    """SQL over `parsed`."""

    wall: str  # what the clock showed
    stated_offset: str  # that clock's offset from UTC in seconds, where the time itself says it
    column_offset: str  # the offset column in seconds
    clock: str | None  # of the times that state no offset: local, utc, or None while local is merely assumed
    clockless: str  # those times in words; empty if there are none
    kinds: list[str]  # the other times in words
    uses_date: bool
    proven_order: str | None  # of day and month, where the dates show it
    notes: list[str]
    warnings: list[str]
    is_inherited: bool = False  # the clock is UTC only because that of earlier files was

    @property
    def clock_offset(self) -> str:
        """Null where the clock is the local one."""
        return f"coalesce({self.stated_offset}, {0 if self.clock == 'utc' else 'NULL'})"

    @property
    def has_local_times(self) -> bool:
        return bool(self.clockless) and self.clock != "utc"

    @property
    def in_words(self) -> str:
        clockless = self.clockless and f"{self.clockless} {'in UTC' if self.clock == 'utc' else 'on the local clock'}"
        return "; ".join(filter(None, [*self.kinds, clockless])) or "not recognised"


def settle_times(
    workspace: Workspace, columns: Columns, settings: ImportParameters, column_offset: str, *, is_export: bool
) -> Times:
    notes: list[str] = []
    warnings: list[str] = []
    counted, units = _read_counts(workspace, settings.time_format, notes)
    written, order, proven_order = _read_dates(workspace, settings, notes, warnings)
    zoneless, zoned, uses_date, all_midnight = workspace.one(f"""
        SELECT count(*) - count(stamp_offset), count(stamp_offset), bool_or(uses_date),
            count(*) > 1 AND bool_and({written} = date_trunc('day', {written}))
        FROM parsed WHERE {written} IS NOT NULL
    """)

    name = f"{columns.names['time']} {columns.names['date'] if uses_date else ''}".casefold()
    if all_midnight and "time" not in columns.chosen and not is_export:
        raise UnsettledError(
            f"Every time in '{columns.names['time']}' is midnight, so it seems to hold dates alone. Name the column "
            f"with the time of day in {mention('time_column')}, or name this one there to keep the midnights."
        )
    if units and "local" in name and not settings.clock:
        raise InputError(
            f"Counts since 1970 are UTC as a rule, but the column '{columns.names['time']}' says local. "
            f"Set {mention('clock')} to local or utc."
        )
    clock = settings.clock or named_clock(name) or ("utc" if columns.layout.is_utc else None)
    if zoneless and clock and not settings.clock:
        notes.append(note_clock(clock, "the column's name says" if named_clock(name) else f"in {columns.layout.name}"))

    dates, counts = settings.time_format or f"{order + ' ' if order else ''}dates and times", " and ".join(units)
    counts_are_local = bool(units) and "local" in name and settings.clock == "local"
    stated_offset = f"if(since_1970 IS NULL, stamp_offset, {'NULL' if counts_are_local else 0})"
    kinds = {f"{counts} since 1970": units and not counts_are_local, f"{dates} that state their offset from UTC": zoned}
    clockless = {f"{counts} since 1970,": counts_are_local, dates: zoneless}
    wall, words = f"coalesce({counted}, {written})", " and ".join(filter(clockless.get, clockless))
    return Times(
        wall,
        stated_offset,
        column_offset,
        clock,
        words,
        list(filter(kinds.get, kinds)),
        bool(uses_date),
        proven_order,
        notes,
        warnings,
    )


def note_clock(clock: str, evidence: str | None) -> str:
    reading = f"{'UTC' if clock == 'utc' else 'local times'}{f', as {evidence}' if evidence else ''}"
    return f"Times without a zone were read as {reading}. {mention('clock')} changes that."


def refuse_hinted_zone(columns: Columns, times: Times) -> None:
    """The file says that its times belong to some zone, which need not be the one at the coordinates."""
    time_name = f"{columns.names['time']} {columns.names['date'] if times.uses_date else ''}".casefold()
    hints = [name for name in columns.ignored.values() if re.fullmatch(ZONE_COLUMN, name.casefold())]
    if re.search(f"{NAMES_AN_OFFSET}|{NAMES_A_ZONE}", time_name):
        hints.insert(0, columns.names["time"])
    if hints:
        raise InputError(
            f"The column '{hints[0]}' names an offset or a zone that the times do not carry. "
            f"Set {mention('timezone')} to the zone whose clock they show, or {mention('clock')} to local or utc."
        )


def _read_counts(workspace: Workspace, given: str | None, notes: list[str]) -> tuple[str, list[str]]:
    """The counts as times, and the units that occur."""
    if given in MICROSECONDS_IN:
        sizes, earliest, latest = {given: MICROSECONDS_IN[given]}, 0.0, LATEST_COUNT
    else:
        sizes, earliest, latest = MICROSECONDS_IN, EARLIEST_COUNT, time.time() + YEAR
    fits = {
        unit: f"since_1970 BETWEEN {earliest * 1e6 / size:e} AND {latest * 1e6 / size:e}"
        for unit, size in sizes.items()
    }
    found = workspace.one(f"SELECT {', '.join(f'bool_or({fit})' for fit in fits.values())} FROM parsed")
    units = [unit for unit, is_found in zip(fits, found, strict=True) if is_found]
    if not units:
        return "NULL::TIMESTAMP", units
    if not given:
        notes.append(f"Times were read as {' and '.join(units)} since 1970.")
    cases = " ".join(f"WHEN {fits[unit]} THEN since_1970 * {sizes[unit]:e}" for unit in units)
    return f"make_timestamp((CASE {cases} END)::BIGINT)", units


def _read_dates(
    workspace: Workspace, settings: ImportParameters, notes: list[str], warnings: list[str]
) -> tuple[str, str | None, str | None]:
    """The written times; the order of day and month where any date has its year last; and that order if proven."""
    *first_rows, short_years, proven = workspace.one("""
        SELECT min("row") FILTER (wall_month_first IS NULL), min("row") FILTER (wall_day_first IS NULL),
            min("row") FILTER (wall_day_first <> wall_month_first), bool_or(short_year),
            avg((wall_day_first IS NULL OR wall_month_first IS NULL)::INTEGER)
        FROM parsed WHERE coalesce(wall_day_first, wall_month_first) IS NOT NULL
    """)
    if proven is None:
        return "wall", None, None
    _refuse_misleading_dates(workspace)
    day_first, month_first, either = (row is not None and quote_time(workspace, row) for row in first_rows)
    if short_years:
        notes.append(
            f"In dates with a two-digit year, the year was taken to come last. {mention('time_format')} changes that."
        )
    proofs, earlier = {"day-first": day_first, "month-first": month_first}, settings.earlier.get("date_order")
    shown = [order for order, proof in proofs.items() if proof]
    order: str | None = settings.date_order
    remedy = f"Set {mention('date_order')} to day-first or month-first."
    if order and shown and order not in shown:
        contrary = f"{proofs[shown[0]]} must be {shown[0]}, but {mention('date_order')} is {order}."
        if proven >= LEAST_PROOF:
            raise InputError(f"{contrary} Set it to {shown[0]}, or leave it empty.")
        warnings.append(contrary)
    elif not order and earlier and shown in ([], [earlier]):
        order = earlier
        notes.append(f"Dates were read {order}, as in earlier files.")
    elif not order:
        if day_first and month_first:
            raise InputError(f"{day_first} has the day first, but {month_first} has the month first. {remedy}")
        if either and not shown:
            raise UnsettledError(f"{either} could have the day or the month first, and no other date tells. {remedy}")
        if either and proven < LEAST_PROOF:
            raise UnsettledError(f"Too few dates tell the order of day and month; {proofs[shown[0]]} is one. {remedy}")
        order = "month-first" if month_first else "day-first"
        if shown:
            notes.append(f"Dates were read {order}, as {proofs[order]} must be.")
    return (
        f"coalesce(wall, wall_{order.replace('-', '_')})",
        order,
        order if proven and not settings.date_order else None,
    )


def _refuse_misleading_dates(workspace: Workspace) -> None:
    converted, is_split_at_12, is_year_first = workspace.one("""
        SELECT min("row") FILTER (day(wall) <> month(wall)),
            max(day(wall)) <= 12 AND NOT bool_or(wall_day_first IS NOT NULL AND wall_month_first IS NOT NULL),
            count(DISTINCT year(wall_day_first)) FILTER (short_year)
                > count(DISTINCT day(wall_day_first)) FILTER (short_year)
        FROM parsed
    """)
    if converted is not None and is_split_at_12:
        raise InputError(
            f"Dates up to the 12th, such as {quote_time(workspace, converted)}, are written differently from the rest. "
            "A spreadsheet does that when it swaps their day and month. Import the file as it was before a "
            "spreadsheet opened it, or write all its dates in one way."
        )
    if is_year_first:
        raise UnsettledError(
            "The two-digit year may come first: read as last, the dates cover more years than days of the month. "
            f"Set {mention('time_format')} to a pattern, such as %y-%m-%d %H:%M."
        )


def quote_time(workspace: Workspace, row: int) -> str:
    (cells,) = workspace.originals.quote(np.array([row]))
    return f"'{' '.join(filter(None, [cells.get('date'), cells['time']]))[:60]}' on line {cells['line']}"


def read_offsets(workspace: Workspace, columns: Columns, notes: list[str]) -> str:
    """Real offsets lie between 1 and 14 hours, so their size gives the unit away."""
    if "offset" not in columns.positions:
        return "NULL::DOUBLE"
    if columns.names["offset"] == OFFSET_COLUMN:  # its name gives the unit, and some old offsets were odd
        return f"CASE WHEN abs(offset_number) <= {LARGEST_OFFSET} THEN offset_number END"
    (usual,) = workspace.one("SELECT mode(abs(offset_number)) FROM parsed WHERE offset_clock IS NULL AND offset_number")
    unit, size = ("hours", 3600) if (usual or 0) < 60 else ("minutes", 60) if usual < 3600 else ("seconds", 1)
    if usual:
        notes.append(f"The offsets from UTC were read as {unit}.")
    seconds = f"coalesce(offset_clock, offset_number * {size})"
    return f"CASE WHEN abs({seconds}) <= {LARGEST_OFFSET} AND {seconds} % 900 = 0 THEN {seconds} END"
