"""Everything that is decided once for a whole file, before any row is converted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyproj

from ml.contract import InputError
from ml.traces.reading.clocks import offsets_at, zones_at
from ml.traces.reading.columns import Columns
from ml.traces.reading.parameters import ImportParameters, mention
from ml.traces.reading.places import Places, settle_places
from ml.traces.reading.times import Times, settle_times
from ml.traces.reading.workspace import Workspace

SAMPLE_ROWS = 20_000
AGREEING_SHARE = 0.9  # phones are slow to change their clocks after a flight
FIRST_YEAR, LAST_YEAR = 1971, 2199  # outside lie the placeholders for "unknown": 0001, 1900, 1970, 9999


@dataclass(frozen=True)
class Plan:
    places: Places
    times: Times
    timezone: str
    zone_follows_place: bool
    own_offset: str  # SQL over `parsed`: the local offset that the file gives a record, in seconds
    is_anonymous: bool
    notes: list[str]


def make_plan(workspace: Workspace, columns: Columns, crs: pyproj.CRS | None, settings: ImportParameters) -> Plan:
    places = settle_places(workspace, columns, crs)
    times = settle_times(workspace, columns, settings)
    notes = places.notes + times.notes

    # A stamp in UTC says nothing about the local clock.
    offered = {"stamp": "nullif(stamp_offset, 0)", "column": times.column_offset}
    sample = _sample(workspace, places, times, offered)
    timezone = settings.timezone or (sample["zone"].value_counts().idxmax() if len(sample) else "UTC")
    if not settings.timezone:
        notes.append(
            f"The time zone, {timezone}, was found from the coordinates. {mention('timezone')} sets another one."
        )

    trusted = ["NULL", *(offered[source] for source in _trust_offsets(sample, times, columns, settings, notes))]

    people, trajectories = workspace.one("SELECT count(person), count(trajectory) FROM parsed")
    is_anonymous = bool(trajectories and not people)
    if is_anonymous:
        notes.append(f"The trajectories are anonymous. If a column names their people, set {mention('person_column')}.")
    return Plan(places, times, timezone, not settings.timezone, f"coalesce({', '.join(trusted)})", is_anonymous, notes)


def _trust_offsets(
    sample: pd.DataFrame, times: Times, columns: Columns, settings: ImportParameters, notes: list[str]
) -> list[str]:
    """Which offsets are those of people's own clocks. Others come from a server, or have JavaScript's reversed sign."""
    trusted = []
    for source, words in (("column", "in the offset column"), ("stamp", "written in the times")):
        given = sample.dropna(subset=source)
        agreeing = (given[source] == given["offset_on_the_ground"]).sum()
        if agreeing >= len(given) * AGREEING_SHARE or (source == "column" and "offset" in columns.chosen):
            trusted.append(source)
            if len(given):
                notes.append(f"Local hours follow the offsets {words}.")
            continue
        mismatch = f"The offsets {words} do not match the clocks at the coordinates"
        if source == "column" and times.has_local_times and not settings.timezone:
            raise InputError(
                f"{mismatch}. To use them anyway, name the column in {mention('offset_column')}; "
                f"to pass over them, set {mention('timezone')}."
            )
        notes.append(f"{mismatch}, so local hours follow the time zone instead.")
    return trusted


def _sample(workspace: Workspace, places: Places, times: Times, offered: dict[str, str]) -> pd.DataFrame:
    """Usable rows from all over the file, chosen by their values so that the order of rows does not matter."""
    sample = workspace.connection.execute(f"""
        SELECT x, y, {", ".join(f'({sql})::DOUBLE AS "{source}"' for source, sql in offered.items())},
            {times.wall} - to_seconds(coalesce({times.clock_offset}, {times.column_offset}, 0)) AS instant
        FROM parsed
        WHERE (x <> 0 OR y <> 0) AND year({times.wall}) BETWEEN {FIRST_YEAR} AND {LAST_YEAR}
        ORDER BY hash(x, y, "time") LIMIT {SAMPLE_ROWS}
    """).df()
    longitude, latitude = places.to_degrees(*(sample[axis].to_numpy(float, na_value=np.nan) for axis in "xy"))
    on_earth = (abs(longitude) <= 180) & (abs(latitude) <= 90)
    sample, zones = sample[on_earth], zones_at(longitude[on_earth], latitude[on_earth])
    return sample.assign(zone=zones, offset_on_the_ground=offsets_at(sample["instant"].to_numpy(), zones))
