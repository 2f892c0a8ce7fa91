"""Local times in the hour that comes twice when the clocks go back."""

from ml.traces.importing.findings import Findings
from ml.traces.importing.parameters import mention
from ml.traces.importing.workspace import Workspace

UNSETTLED = f"The clocks went back, so the local time came twice. {mention('repeated_hour')} says which pass to take"

# A person's rows of that day may run forwards or backwards in the file. They settle it when one direction, and only
# one, puts them in order of time, and has the clock step back exactly once, inside the repeated hour. A lone pair
# with one time and two places counts as a step back.
PASSES_BY_ORDER = """
CREATE TABLE passes AS
WITH timed AS NOT MATERIALIZED (
    SELECT "row", coalesce(person, trajectory) AS owner, "local", "local"::DATE AS "day", longitude, latitude,
        second_instant IS NOT NULL AS repeats
    FROM converted WHERE reason IS NULL AND "local" IS NOT NULL
), steps AS (
    SELECT *, repeats AND lag(repeats) OVER walk AS inside,
        coalesce("local" < lag("local") OVER walk OR inside AND "local" = lag("local") OVER walk
            AND count_if(repeats) OVER (PARTITION BY owner, "day", direction) = 2
            AND (longitude <> lag(longitude) OVER walk OR latitude <> lag(latitude) OVER walk), false) AS back
    FROM timed SEMI JOIN (FROM timed WHERE repeats) USING (owner, "day"), (VALUES (1), (-1)) AS directions(direction)
    WINDOW walk AS (PARTITION BY owner, "day", direction ORDER BY "row" * direction)
), in_order AS (
    SELECT owner, "day", direction, min("row" * direction) FILTER (back) AS turn
    FROM steps GROUP BY ALL HAVING count(*) FILTER (back) <= 1 AND NOT bool_or(back AND NOT inside)
), settled AS (
    FROM in_order QUALIFY count(*) OVER (PARTITION BY owner, "day") = 1 AND turn IS NOT NULL
)
SELECT "row", "row" * direction >= turn AS is_second FROM timed JOIN settled USING (owner, "day") WHERE repeats
"""


def settle_repeated_hour(workspace: Workspace, found: Findings) -> None:
    """Make the view `judged`: `converted` with one instant a row."""
    (repeated,) = workspace.one("SELECT count(second_instant) FROM converted")
    if not repeated:
        workspace.connection.execute("CREATE VIEW judged AS FROM converted")
        return

    workspace.connection.execute(PASSES_BY_ORDER)
    otherwise = {"first": "false", "second": "true", None: "NULL"}[found.settings.repeated_hour]
    is_second = f"CASE WHEN second_instant IS NULL THEN false ELSE coalesce(is_second, {otherwise}) END"
    workspace.connection.execute(f"""
        CREATE VIEW judged AS SELECT converted.* REPLACE (
            if({is_second}, second_instant, instant) AS instant,
            if({is_second}, second_offset, utc_offset) AS utc_offset,
            if(({is_second}) IS NULL, $${UNSETTLED}$$, reason) AS reason
        ) FROM converted LEFT JOIN passes USING ("row")
    """)
    (by_order,) = workspace.one("SELECT count(*) FROM passes")
    found.notes.append(
        f"Rows in an hour that came twice, when the clocks went back: {repeated:,}. "
        f"The order of the rows told which pass for {by_order:,} of them."
    )
