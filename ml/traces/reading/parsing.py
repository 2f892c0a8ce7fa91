"""Cells into numbers and times, as SQL. Where a cell has two readings both are kept, for the whole file to settle."""

import re
from collections.abc import Collection

from ml.traces.reading.columns import ROLES
from ml.traces.reading.parameters import MICROSECONDS_IN

LARGEST_OFFSET = 14 * 3600
SPLITS = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}

CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%n", "%I:%M:%S %p", "%I:%M %p", "%I:%M:%S.%n %p"]
DATES_IN_WORDS = ["%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d %Y", "%a %d %b %Y", "%a %b %d %Y", "%A %B %d %Y"]
ZONE_SUFFIX = r" ?(?:Z|z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)$"
POINT = r"(?i)^POINT ?Z? ?\( ?(\S+) +([^\s)]+)"


def _strptime(text: str, dates: list[str]) -> str:
    return f"try_strptime({text}, {[f'{date} {clock}' for date in dates for clock in CLOCKS]})::TIMESTAMP"


MACROS = rf"""
CREATE MACRO plain_number(cell) AS CASE
    WHEN regexp_full_match(cell, '-?\d{{1,3}}(,\d{{3}})+\.\d+') THEN replace(cell, ',', '')
    WHEN regexp_full_match(cell, '-?\d{{1,3}}([.\p{{Zs}}]\d{{3}})+,\d+|-?\d{{1,3}}(\p{{Zs}}\d{{3}})+')
        THEN replace(regexp_replace(cell, '[.\p{{Zs}}]', '', 'g'), ',', '.')
    ELSE rtrim(replace(cell, chr(8722), '-'), '°').replace(',', '.')
END;

CREATE MACRO as_number(cell) AS CASE WHEN cell IS NOT NULL THEN coalesce(
    try_cast(cell AS DOUBLE), try_cast(replace(cell, ',', '.') AS DOUBLE), try_cast(plain_number(cell) AS DOUBLE)
) END;

CREATE MACRO offset_seconds(cell) AS CASE WHEN regexp_full_match(cell, '[+-]?\d\d?(:?[0-5]\d)?') THEN
    (CASE WHEN cell[1] = '-' THEN -60 ELSE 60 END) * (CASE
        WHEN length(ltrim(cell, '+-')) <= 2 THEN try_cast(ltrim(cell, '+-') AS INTEGER) * 60
        ELSE try_cast(rtrim(ltrim(cell, '+-')[:-3], ':') AS INTEGER) * 60 + try_cast(cell[-2:] AS INTEGER)
    END) END;

-- One spelling for every other: single spaces between the parts, and a point before the fraction of a second.
CREATE MACRO spaced(stamp) AS regexp_replace(regexp_replace(regexp_replace(regexp_replace(regexp_replace(
    upper(stamp), '([AP])\.M\.$', '\1M'), '(\d)T(\d)', '\1 \2'), '(\d)([AP]M)$', '\1 \2'),
    '[-/.,\s\p{{Zs}}]+', ' ', 'g'), '(:\d\d:\d\d) (\d)', '\1.\2');

CREATE MACRO as_wall_time(stamp) AS CASE
    WHEN regexp_full_match(stamp, '\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?') THEN try_cast(stamp AS TIMESTAMP)
    WHEN regexp_full_match(stamp, '\d{{8}}[T ]?\d{{6}}') THEN try_strptime(translate(stamp, 'T ', ''), '%Y%m%d%H%M%S')
    WHEN regexp_matches(stamp, '^\d{{4}}[-/.]') THEN {_strptime("spaced(stamp)", ["%Y %m %d"])}
    WHEN regexp_matches(stamp, '^\d\d?[- ][A-Za-z]{{3}}[- ]\d\d ') THEN {_strptime("spaced(stamp)", ["%d %b %y"])}
    WHEN regexp_matches(stamp, '^[\d .-]*[A-Za-z]{{3}}') THEN {_strptime("spaced(stamp)", DATES_IN_WORDS)}
END;
"""


def time_macros(time_format: str | None) -> str:
    """The steps of reading a time that depend on its format: any usual one, or only the one that was given."""
    steps = {
        # A count in exponent form must have kept its digits, which spreadsheets drop.
        "is_count": r"regexp_full_match(cell, '\d{9,13}([.,]\d+)?|\d{15,19}|\d[.,]\d{9,}[eE]\+?\d+')",
        "is_clock": r"regexp_matches(cell, '^\d\d?:')",
        # The year after the clock, as Twitter wrote it, moves before it.
        "as_stamp": r"if(cell >= 'A', regexp_replace(cell, '^(.*) ([\d:]{8})(.*) (\d{4})$', '\1 \4 \2\3'), cell)",
        "zone_suffix": rf"""CASE WHEN ends_with(cell, 'Z') THEN 'Z'
            WHEN regexp_matches(cell, '[^:]..$|[+-]\d\d?:\d\d$') AND contains(cell, ':')
            THEN regexp_extract(cell, '{ZONE_SUFFIX}') ELSE '' END""",
        "has_year_last": r"regexp_matches(cell, '^\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\D')",
        "as_wall": "as_wall_time(cell)",
    }
    if time_format in MICROSECONDS_IN:
        steps["is_count"] = r"regexp_full_match(cell, '\d+([.,]\d+)?|\d[.,]\d{9,}[eE]\+?\d+')"
        steps |= {"has_year_last": "false", "as_wall": "NULL::TIMESTAMP"}
    elif time_format:
        pattern, has_suffix = re.subn(" ?(%z|Z|UTC|GMT)$", "", time_format.replace("'", "''"))
        steps |= {"is_count": "false", "is_clock": "true", "as_stamp": "cell", "has_year_last": "false"}
        steps["zone_suffix"] = f"regexp_extract(cell, '{ZONE_SUFFIX}')" if has_suffix else "''"
        steps["as_wall"] = f"try_strptime(cell, '{pattern}')"
    return "".join(f"CREATE MACRO {name}(cell) AS {body};" for name, body in steps.items())


def _by_date_order(day_and_month: str) -> str:
    return f"""CASE
        WHEN short_year THEN {_strptime("year_last", [f"{day_and_month} %y"])}
        WHEN year_last IS NOT NULL THEN {_strptime("year_last", [f"{day_and_month} %Y"])}
    END"""


# Reads `cells`, with a column of text for each role.
_PARSE = rf"""
counted AS (
    SELECT *, CASE WHEN is_count("time") THEN as_number("time") END AS since_1970,
        "date" IS NOT NULL AND is_clock("time") AS uses_date
    FROM cells
), stamped AS (
    SELECT *, CASE
        WHEN since_1970 IS NOT NULL THEN NULL
        WHEN uses_date THEN regexp_replace("date", '[T ]0?0:00(:00(\.0+)?)?$', '') || ' ' || "time"
        ELSE as_stamp("time")
    END AS stamp
    FROM counted
), zoned AS (
    SELECT *, zone_suffix(stamp) AS suffix FROM stamped
), bare AS (
    SELECT *, CASE WHEN suffix = '' THEN stamp ELSE rtrim(stamp[:-strlen(suffix) - 1]) END AS wall_text,
        CASE
            WHEN suffix = '' THEN NULL
            WHEN suffix = 'Z' OR NOT regexp_matches(suffix, '\d') THEN 0
            ELSE offset_seconds(ltrim(suffix, ' UTCGM'))
        END AS stamp_offset
    FROM zoned
), ordered AS (
    SELECT *,
        CASE WHEN has_year_last(wall_text) THEN spaced(wall_text) END AS year_last,
        -- 1,250 is a thousand and more if the coordinates have decimal points, and the other way round.
        CASE WHEN regexp_full_match(accuracy, '[1-9]\d?\d?[.,]\d{{3}}')
            AND contains(accuracy, ',') <> contains(coalesce(latitude, ''), ',')
            THEN as_number(translate(accuracy, '.,', '')) ELSE as_number(accuracy) END AS any_metres
    FROM bare
)
SELECT
    as_number(coalesce(longitude, regexp_extract(point, '{POINT}', 1))) AS x,
    as_number(coalesce(latitude, regexp_extract(point, '{POINT}', 2))) AS y,
    since_1970,
    uses_date,
    CASE WHEN year_last IS NULL AND wall_text IS NOT NULL THEN as_wall(wall_text) END AS wall,
    regexp_matches(year_last, '^\d+ \d+ \d\d ') AS short_year,
    {_by_date_order("%d %m")} AS wall_day_first,
    {_by_date_order("%m %d")} AS wall_month_first,
    stamp_offset,
    suffix <> '' AND stamp_offset IS NULL OR abs(stamp_offset) > {LARGEST_OFFSET} AS bad_suffix,
    as_number("offset") AS offset_number,
    CASE WHEN regexp_matches("offset", ':|^UTC|^GMT|^[+-]0\d{{3}}$|^[+-]1[0-4][034][05]$')
        THEN offset_seconds(ltrim("offset", 'UTCGM')) END AS offset_clock,
    CASE WHEN any_metres BETWEEN 0 AND 1e8 THEN any_metres::FLOAT END AS metres,
    CASE lower(split) {" ".join(f"WHEN '{spelling}' THEN '{part}'" for spelling, part in SPLITS.items())} END AS part
FROM ordered
"""


def parse_query(roles: Collection[str]) -> str:
    """What the cells of the view `batch` mean, row for row. Roles that it lacks are constants, which cost nothing."""
    cells = ", ".join(f'"{role}"' if role in roles else f'NULL::VARCHAR AS "{role}"' for role in ROLES)
    return f"WITH cells AS (SELECT {cells} FROM batch), {_PARSE}"
