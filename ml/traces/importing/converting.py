"""Each parsed row into a record, or into the reason why it is none."""

from collections.abc import Callable, Iterator
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.spreadsheets import ROUNDED_ID
from ml.traces.export_format import TIMEZONE_COLUMN
from ml.traces.importing.plan import Plan
from ml.traces.importing.time_parsing import FIRST_YEAR, LAST_YEAR, NOT_A_COUNT, UNREADABLE, in_kept_years
from ml.traces.importing.workspace import Workspace
from ml.traces.records import SCHEMA
from ml.traces.timezones import TimezoneFinder, instants_of, offsets_at, one_zone

SPREADSHEET_ERROR = r"#[A-Z/0]{2,9}[!?]"
NOT_A_NUMBER, NOT_A_POINT = "A coordinate is not a number", "The point is not written as POINT (x y)"
OFF_THE_GLOBE = "The latitude is not within ±90, or the longitude not within ±180"
SKIPPED_TIME = "The local time does not exist: the clocks went forward over it"


def convert(workspace: Workspace, plan: Plan, progress: Callable[[int], None]) -> None:
    """Fill the view `converted`: the columns of a record, with `row`, `reason`, and what a repeated hour needs."""
    reasons = " ".join(f"WHEN {condition} THEN {reason}" for reason, condition in _checks(plan).items())
    query = f"""
        SELECT "row", {", ".join(plan.carried)}, x, y,
            {plan.times.wall} AS shown,
            if(({plan.times.stated_offset}) IS NULL, shown, NULL) AS clockless,
            ({plan.own_offset})::DOUBLE AS own_offset,
            coalesce({plan.times.clock_offset}, own_offset)::DOUBLE AS clock_offset,
            coalesce(fault, CASE {reasons} END) AS reason
        FROM parsed
    """

    def batches() -> Iterator[pa.Table]:
        for batch in workspace.batches(query):
            yield pa.Table.from_batches([batch])
            progress(batch["row"][-1].as_py() + 1)

    finder = TimezoneFinder(plan.timezone)
    workspace.store("converted", batches(), lambda rows: _place_in_time(rows, plan, finder), absent=SCHEMA)


def _checks(plan: Plan) -> dict[str, str]:
    """Reasons and their conditions, both as SQL. The first that holds is the row's reason."""

    def an_id_is(pattern: str, sign: str) -> str:
        # Looking for one character first spares most rows the pattern.
        ids = ("person", "venue", "trajectory")
        return " OR ".join(f"contains({role}, '{sign}') AND regexp_full_match({role}, '{pattern}')" for role in ids)

    # An export comes back as it was, and so does a given split, in which the venue still says where the person was.
    is_unknown = f"is_placeholder(x, y) AND ({TIMEZONE_COLUMN} IS NULL OR x = 0 AND y = 0) AND (split || venue) IS NULL"
    return {
        f"'The {plan.owner} is missing'": f"{plan.owner} IS NULL",
        "'An id was rounded to a form like 1.23E+15, as spreadsheets do'": an_id_is(ROUNDED_ID, "+"),
        "'An id is a spreadsheet error, such as #REF!'": an_id_is(SPREADSHEET_ERROR, "#"),
        "'The person is the all-zero advertising id, which many phones share'": f"person = '{UUID(int=0)}'",
        "time_fault": "time_fault IS NOT NULL",
        f"'{NOT_A_COUNT}'": "shown IS NULL AND since_1970 IS NOT NULL",
        "'The time is missing'": "coalesce(shown, wall_day_first, wall_month_first) IS NULL",
        f"'{UNREADABLE}'": "isfinite(shown) IS NOT TRUE",
        f"'The year is not from {FIRST_YEAR} to {LAST_YEAR}'": f"NOT {in_kept_years('shown')}",
        "'The offset from UTC cannot be read'": f"has_offset AND {plan.times.column_offset} IS NULL",
        "'A coordinate is missing'": "x IS NULL OR y IS NULL",
        f"'{NOT_A_POINT if plan.has_points else NOT_A_NUMBER}'": "NOT (isfinite(x) AND isfinite(y))",
        "'The point is a placeholder for an unknown place, such as (0, 0)'": is_unknown,
        "'The split is not train, validation or test'": "has_split AND split IS NULL",
        "'An imputed row needs a probability from 0 to 1, and any other row none'": "has_bad_filling",
    }


def _place_in_time(rows: pa.Table, plan: Plan, finder: TimezoneFinder) -> pa.Table:
    longitude, latitude = plan.places.to_degrees(rows["x"].to_numpy(), rows["y"].to_numpy())
    reason = _add_reason(rows["reason"], ~((abs(longitude) <= 180) & (abs(latitude) <= 90)), OFF_THE_GLOBE)
    good = reason.is_null().to_numpy()
    longitude, latitude = np.where(good, longitude, 0) + 0.0, np.where(good, latitude, 0) + 0.0  # -0.0 becomes 0.0
    home = one_zone(plan.timezone, len(rows))
    zones = finder.timezones_at(longitude, latitude) if plan.zone_follows_place else home

    wall = np.where(good, rows["shown"].to_numpy(), np.datetime64("NaT", "us"))
    first = wall - rows["clock_offset"].to_numpy().astype("timedelta64[s]")
    last = first.copy()
    is_local = good & np.isnat(first)
    first[is_local], last[is_local] = instants_of(wall[is_local], zones[is_local])
    reason = _add_reason(reason, np.isnat(first), SKIPPED_TIME)
    away = np.asarray(zones != plan.timezone)

    def utc_offset(instants: np.ndarray) -> pa.Array:
        there = offsets_at(instants[away], zones[away])
        by_place = np.full(len(rows), np.nan)
        by_place[away] = np.where(there == offsets_at(instants[away], home[away]), np.nan, there)
        return pc.coalesce(rows["own_offset"], pa.array(by_place, from_pandas=True)).cast(pa.int32())

    return pa.table(
        {
            **{name: rows[name] for name in ("row", "clockless", *plan.carried)},
            "longitude": longitude,
            "latitude": latitude,
            "reason": reason,
            "instant": first,
            "utc_offset": utc_offset(first),
            "local": pa.array(wall, mask=~is_local),
            "second_instant": pa.array(last, mask=~(last > first)),
            "second_offset": utc_offset(np.where(last > first, last, np.datetime64("NaT", "us"))),
            "by_place": pc.and_(rows["own_offset"].is_null(), pa.array(away)),
        }
    )


def _add_reason(reasons: pa.ChunkedArray, where: np.ndarray, reason: str) -> pa.ChunkedArray:
    return pc.coalesce(reasons, pc.if_else(where, reason, None)) if where.any() else reasons
