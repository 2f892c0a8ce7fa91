"""Whether times behave like those of the clock that was inferred for them. This asks, and never decides."""

import numpy as np
import pandas as pd

from ml.traces.importing.converting import SKIPPED_TIME
from ml.traces.importing.findings import Findings
from ml.traces.importing.parameters import UnsettledError, mention
from ml.traces.importing.plan import Plan
from ml.traces.importing.workspace import Workspace
from ml.traces.timezones import offsets_at, one_zone

# How much people are about in each local hour, roughly as phones, check-ins and taxis show it.
USUAL_DAY = np.log([6, 4, 3, 2, 2, 3, 6, 10, 13, 13, 13, 14, 15, 15, 15, 15, 15, 16, 16, 15, 13, 11, 9, 7])
LEAST_NATS, LEAST_NATS_EACH = 5, 0.05  # by which one clock must fit better: in all, and for each hour of a person
# A shorter file shows when it was cut, and not when people sleep. One that starts at midnight may be half a day.
LEAST_HOURS, LEAST_HOURS_FROM_MIDNIGHT = 12, 18
LEAST_SKIPPED = 5
MOVED_DEGREES = 0.003

# An hour counts once for a person, however many fixes it has. Phones that report all night show the day by moving.
HOURS = f"""
    WITH hours AS (
        SELECT coalesce(person, trajectory) AS owner, date_trunc('hour', clockless) AS start,
            max(utc_offset) AS utc_offset, avg(longitude) AS x, avg(latitude) AS y,
            max(longitude) - min(longitude) + max(latitude) - min(latitude) AS extent
        FROM converted WHERE reason IS NULL AND clockless IS NOT NULL GROUP BY ALL
    ), steps AS (
        SELECT *, greatest(extent, abs(x - lag(x) OVER walk) + abs(y - lag(y) OVER walk)) > {MOVED_DEGREES} AS moved
        FROM hours WINDOW walk AS (PARTITION BY owner ORDER BY start)
    )
    SELECT start, utc_offset::DOUBLE AS utc_offset, count(*) AS present, count(*) FILTER (moved) AS moving
    FROM steps GROUP BY ALL
"""
SKIPPED = f"""
    WITH skipped AS (SELECT date_trunc('hour', "local") AS start FROM converted WHERE reason = '{SKIPPED_TIME}')
    SELECT (SELECT count(*) FROM skipped), count(*) FROM converted
    WHERE date_trunc('hour', "local") - INTERVAL 1 HOUR IN (FROM skipped)
"""


def check_clock(workspace: Workspace, found: Findings, plan: Plan) -> None:
    """A second column or an earlier file is no exception: a program may have made the one from the other's digits."""
    name, times = found.columns.names["time"], plan.times
    other = "local" if times.clock == "utc" else "UTC"
    doubt, remedy = f"The times in '{name}' may be {other}", f"Set {mention('clock')} to local or utc."
    if times.evidence:
        doubt += f", and not as {times.evidence}"
    skipped, following = workspace.one(SKIPPED)
    if skipped >= max(LEAST_SKIPPED, following / 4):
        raise UnsettledError(f"{doubt}: {skipped:,} lie in an hour that the local clocks skipped. {remedy}")
    hours = workspace.connection.execute(HOURS).df()
    at_home = pd.Series(offsets_at(hours["start"].to_numpy(), one_zone(plan.timezone, len(hours))))
    ahead = (hours["utc_offset"].fillna(at_home) / 3600).round().astype(int)
    if not ahead.any():
        return
    as_local, as_utc = hours["start"].dt.hour, (hours["start"].dt.hour + ahead) % 24
    gains = (USUAL_DAY[as_utc] - USUAL_DAY[as_local]) * (1 if other == "UTC" else -1)  # log likelihood ratios
    first, last = hours["start"].min(), hours["start"].max()
    is_long = last - first >= np.timedelta64(LEAST_HOURS if first.hour else LEAST_HOURS_FROM_MIDNIGHT, "h")
    is_borne_out = False
    for counts in (hours["present"], hours["moving"]) if is_long else ():
        lead = counts @ gains / max(LEAST_NATS, LEAST_NATS_EACH * counts.sum(), 2 * np.sqrt(counts @ gains**2))
        if lead > 1:  # of the other clock, in units of what would be clear
            local, utc = (counts[each < 6].sum() / counts.sum() for each in (as_local, as_utc))
            raise UnsettledError(
                f"{doubt}: the daily rhythm fits that better, unless these people are out at night. Read as local, "
                f"{local:.0%} of their activity lies between midnight and 6:00; read as UTC, {utc:.0%}. {remedy}"
            )
        is_borne_out |= lead < -1
    has_offsets = "offset" in found.columns.positions.keys() - found.columns.chosen
    if is_borne_out and times.clock == "local":
        found.notes.append("The daily rhythm fits local times better than UTC.")
        found.settled["clock"] = "local"
    elif has_offsets and not times.evidence and not found.settings.timezone:
        raise UnsettledError(f"{doubt}, as times beside a column of offsets often are. {remedy}")
