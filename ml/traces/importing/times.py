"""What a file's times mean: the order of its dates, the unit of its counts, and whose clock they show."""

import re
import time
from dataclasses import dataclass, replace

import numpy as np

from ml.contract import InputError
from ml.traces.export_format import OFFSET_COLUMN
from ml.traces.importing.findings import Findings
from ml.traces.importing.layouts import layout_of
from ml.traces.importing.names import NAMES_AN_OFFSET, named_clock
from ml.traces.importing.parameters import MICROSECONDS_IN, UnsettledError, mention
from ml.traces.importing.time_parsing import LARGEST_OFFSET
from ml.traces.importing.workspace import Workspace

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
    clock: str | None  # of the times that state no offset: local or utc, once that is settled
    clockless: list[str]  # the kinds of those times, in words
    others: list[str]  # the other kinds
    name: str  # of the time's column and, if it is used, the date's
    uses_date: bool
    evidence: str  # for the clock, in words that follow "as"; empty where local is merely assumed
    is_inferred: bool = False  # no setting, name or layout gave the clock, so the rhythm may question it

    @property
    def clock_offset(self) -> str:
        """Null where the clock is the local one."""
        return f"coalesce({self.stated_offset}, {0 if self.clock == 'utc' else 'NULL'})"

    @property
    def has_local_times(self) -> bool:
        return bool(self.clockless) and self.clock != "utc"

    @property
    def in_words(self) -> str:
        clock = "in UTC" if self.clock == "utc" else "on the local clock"
        return "; ".join([*self.others, *(f"{kind} {clock}" for kind in self.clockless)]) or "not recognised"


def settle_times(workspace: Workspace, found: Findings, column_offset: str) -> Times:
    settings, columns = found.settings, found.columns
    counted, units = _read_counts(workspace, settings.time_format, found.notes)
    order = _settle_date_order(workspace, found)
    written = f"coalesce(wall, wall_{order.replace('-', '_')})" if order else "wall"
    zoneless, zoned, uses_date, all_midnight = workspace.one(f"""
        SELECT count(*) - count(stamp_offset), count(stamp_offset), bool_or(uses_date),
            count(*) > 1 AND bool_and({written} = date_trunc('day', {written}))
        FROM parsed WHERE {written} IS NOT NULL
    """)

    time_name, date_name = columns.names["time"], columns.names["date"] if uses_date else ""
    name, layout = f"{time_name} {date_name}".casefold(), layout_of(columns.all_names)
    if {named_clock(time_name), named_clock(date_name)} == {"local", "utc"}:
        raise InputError(
            f"'{time_name}' and '{date_name}' are on different clocks, so some records would be a day off. "
            f"Choose a pair on one clock with {mention('time_column')} and {mention('date_column')}."
        )
    if all_midnight and "time" not in columns.chosen and not found.is_export:
        raise UnsettledError(
            f"Every time in '{time_name}' is midnight, so it seems to hold dates alone. Name the column "
            f"with the time of day in {mention('time_column')}, or name this one there to keep the midnights."
        )
    if units and "local" in name and not settings.clock:
        raise InputError(
            f"Counts since 1970 are UTC as a rule, but the column '{time_name}' says local. "
            f"Set {mention('clock')} to local or utc."
        )
    stated, evidence = named_clock(name), "the column's name says"
    if not stated and layout.is_utc:
        stated, evidence = "utc", f"in {layout.name}"
    if zoneless and settings.clock and stated not in (None, settings.clock):
        found.warnings.append(warn_of_clock(evidence))
    clock, evidence = (settings.clock, "set") if settings.clock else (stated, evidence)

    dates = settings.time_format or f"{order + ' ' if order else ''}dates and times"
    counts = f"{' and '.join(units)} since 1970"
    clockless = [dates] if zoneless else []
    others = [f"{dates} that state their offset from UTC"] if zoned else []
    counts_are_local = "local" in name and settings.clock == "local"
    if units:
        (clockless if counts_are_local else others).insert(0, counts)
    stated_offset = f"if(since_1970 IS NULL, stamp_offset, {'NULL' if counts_are_local else 0})"
    wall = f"coalesce({counted}, {written})"
    return Times(wall, stated_offset, column_offset, clock, clockless, others, name, bool(uses_date), evidence)


def infer_clock(times: Times, found: Findings, proof: tuple[str, str] | None) -> Times:
    """By a second column's ``proof``, or else as in earlier files, or else local."""
    if proof:
        clock, evidence = proof[0], f"the column '{proof[1]}' shows"
        found.settled["clock"] = clock
    else:
        _refuse_hinted_zone(times, found)
        earlier = found.settings.earlier.get("clock")
        clock, evidence = earlier or "local", "in earlier files" if earlier else ""
    return replace(times, clock=clock, is_inferred=True, evidence=evidence)


def note_clock(times: Times) -> str:
    reading = ("UTC" if times.clock == "utc" else "local times") + (times.evidence and f", as {times.evidence}")
    return f"Times without a zone were read as {reading}. {mention('clock')} changes that."


def warn_of_clock(evidence: str) -> str:
    return f"The times were read on the clock in {mention('clock')}, and not as {evidence}. Check that setting."


def _refuse_hinted_zone(times: Times, found: Findings) -> None:
    """The file says that its times belong to some zone, which need not be the one at the coordinates."""
    hints = [name for name in found.columns.ignored.values() if re.fullmatch(ZONE_COLUMN, name.casefold())]
    if re.search(f"{NAMES_AN_OFFSET}|{NAMES_A_ZONE}", times.name):
        hints.insert(0, found.columns.names["time"])
    if hints and not found.settings.timezone:
        raise InputError(
            f"The column '{hints[0]}' names an offset or a zone that the times do not carry. Set {mention('timezone')} "
            f"to the zone whose clock they show, such as Asia/Shanghai, or {mention('clock')} to local or utc."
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


def _settle_date_order(workspace: Workspace, found: Findings) -> str | None:
    """The order of day and month, where any date has its year last."""
    settings, notes = found.settings, found.notes
    *first_rows, short_years, proven = workspace.one("""
        SELECT min("row") FILTER (wall_month_first IS NULL), min("row") FILTER (wall_day_first IS NULL),
            min("row") FILTER (wall_day_first <> wall_month_first), bool_or(short_year),
            avg((wall_day_first IS NULL OR wall_month_first IS NULL)::INTEGER)
        FROM parsed WHERE coalesce(wall_day_first, wall_month_first) IS NOT NULL
    """)
    if proven is None:
        return None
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
        found.warnings.append(contrary)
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
    if proven and not settings.date_order:
        found.settled["date_order"] = order
    return order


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


def read_offsets(workspace: Workspace, found: Findings) -> str:
    """Real offsets lie between 1 and 14 hours, so their size gives the unit away."""
    if "offset" not in found.columns.positions:
        return "NULL::DOUBLE"
    if found.columns.names["offset"] == OFFSET_COLUMN:  # its name gives the unit, and some old offsets were odd
        return f"CASE WHEN abs(offset_number) <= {LARGEST_OFFSET} THEN offset_number END"
    (usual,) = workspace.one("SELECT mode(abs(offset_number)) FROM parsed WHERE offset_clock IS NULL AND offset_number")
    unit, size = ("hours", 3600) if (usual or 0) < 60 else ("minutes", 60) if usual < 3600 else ("seconds", 1)
    if usual:
        found.notes.append(f"The offsets from UTC were read as {unit}.")
    seconds = f"coalesce(offset_clock, offset_number * {size})"
    return f"CASE WHEN abs({seconds}) <= {LARGEST_OFFSET} AND {seconds} % 900 = 0 THEN {seconds} END"
