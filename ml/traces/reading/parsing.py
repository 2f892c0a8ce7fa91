"""Cells into numbers and times, as SQL. Where a cell has two readings both are kept, for the whole file to settle."""

from ml.traces.reading.columns import ROLES

BLANKS = ["", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", r"\N"]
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


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _list(values: list[str]) -> str:
    return f"[{', '.join(map(_text, values))}]"


def _strptime(text: str, dates: list[str]) -> str:
    return f"try_strptime({text}, {_list([f'{date} {clock}' for date in dates for clock in CLOCKS])})::TIMESTAMP"


MACROS = rf"""
CREATE MACRO unless_blank(cell) AS CASE WHEN cell NOT IN ({", ".join(map(_text, BLANKS))}) THEN cell END;

CREATE MACRO as_number(cell) AS
    coalesce(try_cast(cell AS DOUBLE), try_cast(rtrim(translate(cell, ',' || chr(8722), '.-'), '°') AS DOUBLE));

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


def _by_date_order(day_and_month: str) -> str:
    return f"""CASE
        WHEN short_year THEN {_strptime("year_last", [f"{day_and_month} %y"])}
        WHEN year_last IS NOT NULL THEN {_strptime("year_last", [f"{day_and_month} %Y"])}
    END"""


# Reads the view `batch`, with a column of text for each role. Those columns stay as they are, to be shown in rejects.
PARSE = rf"""
WITH cleaned AS (
    SELECT "row", file, line, fault, {", ".join(f'unless_blank("{role}") AS "{role}"' for role in ROLES)} FROM batch
), stamped AS (
    SELECT *,
        -- A count since 1970. One in exponent form must have kept its digits, which spreadsheets drop.
        CASE WHEN regexp_full_match("time", '\d{{9,13}}([.,]\d+)?|\d{{15,19}}|\d[.,]\d{{9,}}[eE]\+?\d+')
            THEN as_number("time") END AS since_1970,
        CASE
            WHEN since_1970 IS NOT NULL THEN NULL
            WHEN "date" IS NOT NULL AND regexp_matches("time", '^\d\d?:')
                THEN regexp_replace("date", '[T ]0?0:00(:00(\.0+)?)?$', '') || ' ' || "time"
            WHEN regexp_matches("time", '^\w{{3}} \w{{3}} +\d+ [\d:]{{8}} ')  -- the year last, as Twitter wrote it
                THEN regexp_replace("time", '^(.*) ([\d:]{{8}})(.*) (\d{{4}})$', '\1 \4 \2\3')
            ELSE "time"
        END AS stamp
    FROM cleaned
), zoned AS (
    SELECT *, CASE
        WHEN ends_with(stamp, 'Z') THEN 'Z'
        WHEN contains(stamp, ':') THEN regexp_extract(stamp[-10:], '{ZONE_SUFFIX}')
        ELSE ''
    END AS suffix
    FROM stamped
), bare AS (
    SELECT *, rtrim(left(stamp, length(stamp) - length(suffix))) AS wall_text,
        CASE WHEN regexp_matches(wall_text, '^\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\D') THEN spaced(wall_text) END
            AS year_last,
        regexp_matches(year_last, '^\d+ \d+ \d\d ') AS short_year
    FROM zoned
)
SELECT "row", file, line, fault, {", ".join(f'"{role}"' for role in ROLES)},
    as_number(coalesce(longitude, regexp_extract(point, '{POINT}', 1))) AS x,
    as_number(coalesce(latitude, regexp_extract(point, '{POINT}', 2))) AS y,
    since_1970,
    CASE WHEN year_last IS NULL THEN as_wall_time(wall_text) END AS wall,
    {_by_date_order("%d %m")} AS wall_day_first,
    {_by_date_order("%m %d")} AS wall_month_first,
    short_year,
    CASE
        WHEN suffix = '' THEN NULL
        WHEN suffix = 'Z' OR NOT regexp_matches(suffix, '\d') THEN 0
        ELSE offset_seconds(ltrim(suffix, ' UTCGM'))
    END AS stamp_offset,
    suffix <> '' AND stamp_offset IS NULL OR abs(stamp_offset) > 14 * 3600 AS bad_suffix,
    as_number("offset") AS offset_number,
    CASE WHEN regexp_matches("offset", ':|^[+-]0\d{{3}}$|^[+-]1[0-4][034][05]$')
        THEN offset_seconds(ltrim("offset", 'UTCGM')) END AS offset_clock,
    CASE WHEN as_number(accuracy) BETWEEN 0 AND 1e8 THEN as_number(accuracy)::FLOAT END AS metres,
    CASE lower(split) {" ".join(f"WHEN '{spelling}' THEN '{part}'" for spelling, part in SPLITS.items())} END AS part
FROM bare
"""
