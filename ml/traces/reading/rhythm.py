"""Whether times behave like those of the clock that was merely assumed for them. This asks, and never decides."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ml.traces.reading.clocks import offsets_at, one_zone
from ml.traces.reading.columns import Columns
from ml.traces.reading.converting import SKIPPED_TIME
from ml.traces.reading.parameters import ImportParameters, UnsettledError, mention
from ml.traces.reading.workspace import Workspace

# How much people are about in each local hour, roughly as phones, check-ins and taxis show it.
USUAL_DAY = np.log([6, 4, 3, 2, 2, 3, 6, 10, 13, 13, 13, 14, 15, 15, 15, 15, 15, 16, 16, 15, 13, 11, 9, 7])
LEAST_NATS, LEAST_NATS_EACH = 5, 0.05  # by which one clock must fit better: in all, and for each hour of a person
LEAST_HOURS = 18  # a shorter file shows when it was cut, and not when people sleep
LEAST_SKIPPED = 5
MOVED_DEGREES = 0.003

# An hour counts once for a person, however many fixes it has. Phones that report all night show the day by moving.
HOURS = f"""
    WITH hours AS (
        SELECT coalesce(person, trajectory) AS owner, date_trunc('hour', clockless) AS start,
            round(max(epoch(clockless - instant)) / 3600)::INTEGER AS ahead, max(utc_offset) AS utc_offset,
            avg(longitude) AS x, avg(latitude) AS y,
            max(longitude) - min(longitude) + max(latitude) - min(latitude) AS extent
        FROM converted WHERE reason IS NULL AND clockless IS NOT NULL GROUP BY ALL
    ), steps AS (
        SELECT *, greatest(extent, abs(x - lag(x) OVER walk) + abs(y - lag(y) OVER walk)) > {MOVED_DEGREES} AS moved
        FROM hours WINDOW walk AS (PARTITION BY owner ORDER BY start)
    )
    SELECT hour(start) AS "hour", ahead, utc_offset, count(*) AS present, count(*) FILTER (moved) AS moving,
        min(start) AS "first", max(start) AS "last"
    FROM steps GROUP BY ALL
"""
SKIPPED = f"""
    WITH skipped AS (SELECT date_trunc('hour', "local") AS start FROM converted WHERE reason = '{SKIPPED_TIME}')
    SELECT (SELECT count(*) FROM skipped), count(*) FROM converted
    WHERE date_trunc('hour', "local") - INTERVAL 1 HOUR IN (FROM skipped)
"""


def check_local_clock(workspace: Workspace, columns: Columns, settings: ImportParameters) -> bool:
    """Returns whether the rhythm bears the assumption out."""
    name, remedy = columns.names["time"], f"Set {mention('clock')} to utc if they are, or else to local."
    skipped, following = workspace.one(SKIPPED)
    if skipped >= max(LEAST_SKIPPED, following / 4):
        raise UnsettledError(
            f"The times in '{name}' may be UTC: {skipped:,} lie in an hour that the local clocks skipped. {remedy}"
        )
    hours = workspace.connection.execute(HOURS).df()
    if not hours["ahead"].any():
        return False
    as_local, as_utc = hours["hour"], (hours["hour"] + hours["ahead"]) % 24
    fits_local = False
    for counts, lead in _leads_of_utc(hours, as_utc):
        if lead > 1:
            local, utc = (counts[each < 6].sum() / counts.sum() for each in (as_local, as_utc))
            raise UnsettledError(
                f"The times in '{name}' may be UTC: the daily rhythm fits that better. Read as local, {local:.0%} of "
                f"people's activity lies between midnight and 6:00; read as UTC, {utc:.0%}. {remedy}"
            )
        fits_local |= lead < -1
    is_answered = settings.timezone or "clock" in settings.earlier
    if not fits_local and "offset" in columns.positions.keys() - columns.chosen and not is_answered:
        raise UnsettledError(
            f"The times in '{name}' may be UTC, as times beside a column of offsets often are. {remedy}"
        )
    return bool(fits_local)


def check_utc_clock(workspace: Workspace, columns: Columns, timezone: str) -> None:
    hours = workspace.connection.execute(HOURS).df()
    at_home = pd.Series(offsets_at(hours["first"].to_numpy(), one_zone(timezone, len(hours))))
    ahead = (hours["utc_offset"].astype(float).fillna(at_home) / 3600).round().astype(int)
    if any(lead < -1 for _, lead in _leads_of_utc(hours, (hours["hour"] + ahead) % 24)):
        raise UnsettledError(
            f"Earlier files were in UTC, but the daily rhythm of '{columns.names['time']}' fits local times better. "
            f"Set {mention('clock')} to local or utc."
        )


def _leads_of_utc(hours: pd.DataFrame, as_utc: pd.Series) -> Iterator[tuple[pd.Series, float]]:
    """For each sign of activity, its counts and by how much UTC fits better. A lead between -1 and 1 says nothing."""
    if hours["last"].max() - hours["first"].min() >= np.timedelta64(LEAST_HOURS, "h"):
        gains = USUAL_DAY[as_utc] - USUAL_DAY[hours["hour"]]  # the log likelihood ratio of an hour
        for counts in (hours["present"], hours["moving"]):
            standard_error = np.sqrt(counts @ gains**2)
            yield counts, counts @ gains / max(LEAST_NATS, LEAST_NATS_EACH * counts.sum(), 2 * standard_error)
