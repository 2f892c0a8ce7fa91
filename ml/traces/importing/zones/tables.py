"""Read attribute tables as statistical offices publish them, and join them to the zones."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.limits import MEGABYTE, ImportLimits
from ml.traces.importing.readers.formats import FileOpener
from ml.traces.importing.readers.json_objects import JsonDepthGuard
from ml.traces.importing.readers.upload import Member, list_members, prefix_errors
from ml.traces.importing.roles import RoleMatcher
from ml.traces.importing.table import NotATableError, SourceTable, numbered_batch, quote_names
from ml.traces.importing.zones.ids import (
    ID_NAMES,
    SAME_PLACE,
    VAGUE_ID_NAMES,
    find_key,
    fold_name,
    has_census_ids,
    match_ids,
    refuse_rounded,
)
from ml.traces.importing.zones.parameters import ZoneParameters, mention
from ml.traces.importing.zones.values import EUROSTAT_SYMBOL, as_texts, is_numeric, type_columns, unique_names

DOCUMENTATION = re.compile(r"(?i)([-_]metadata[-_.]|table[-_](notes|title)|(^|/)(aff_)?(readme|licen[cs]e))[^/]*$")
CENSUS_API = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\[\s*"')
EUROSTAT_KEY = re.compile(r"(?i)(\w+,)*geo\\time(_period)?")  # the dimensions of a series, the place last
MAX_CELLS = 50_000_000
MAX_REPEATED_ROWS = 100_000
MAX_API_MEGABYTES = 200
MAX_TABLES = 200
NO_ROWS = "The file has no rows below its header. Export it again."
TOO_LARGE = "Keep only the rows and columns that you need."

LABELS_SAMPLE = 100  # rows
NO_ZONE = "No zone has this id"


@dataclass(frozen=True)
class AttributeTable:
    file_name: str
    cells: pd.DataFrame
    lines: pd.Series
    errors: pd.Series  # why a row could not be split into cells
    notes: list[str]
    is_text: bool
    is_eurostat: bool


@dataclass(frozen=True)
class JoinResult:
    values: pd.DataFrame  # by zone id, for the zones that matched
    labels: dict[str, str]
    keys: list[str]  # the column of each table that held the ids
    rows: int
    unmatched: pd.DataFrame  # the tables' rows: file, line, id, reason
    notes: list[str]


class ZoneHeaderMatcher(RoleMatcher):
    """Tells the readers that a header is a row with an id's name, or with consecutive years."""

    def __init__(self, settings: ZoneParameters) -> None:
        super().__init__(settings.file_settings)
        requested = [fold_name(name) for name in (settings.join_column, settings.id_column) if name]
        self._id_names = re.compile("|".join([*ID_NAMES, *VAGUE_ID_NAMES, "state|geo|.*geotime(period)?", *requested]))

    def count_known(self, names: Iterable[str]) -> int:
        filled = [fold_name(name) for name in names if name.strip()]
        years = [int(name) for name in filled if re.fullmatch(r"(19|20)\d\d", name)]
        steps = {later - earlier for earlier, later in pairwise(years)}
        has_years = len(years) > 2 and steps in ({1}, {-1})
        return 2 if has_years or (len(filled) > 1 and any(map(self._id_names.fullmatch, filled))) else 0


def read_attribute_tables(
    path: Path, settings: ZoneParameters, limits: ImportLimits, scratch: Path
) -> list[AttributeTable]:
    members = list_members(path, limits).members
    wanted = [member for member in members if not DOCUMENTATION.search(member.name)] or members
    if len(wanted) > MAX_TABLES:
        raise InputError(f"The upload holds more than {MAX_TABLES} tables. Join them into fewer.")
    tables: list[AttributeTable] = []
    for member in wanted:
        with prefix_errors(member.name, len(members) > 1):
            try:
                for table in _open(member, settings, scratch):
                    if len(table.column_names) > 1 or len(wanted) == 1:
                        tables.append(_read(table, MAX_CELLS - sum(other.cells.size for other in tables)))
            except NotATableError:
                if len(wanted) == 1:
                    raise
    if not tables:
        raise InputError("No file holds a table. Give one as CSV, xlsx, Parquet or the Census API's JSON.")
    read = {table.file_name for table in tables}
    if skipped := [member.name for member in members if not any(name.startswith(member.name) for name in read)]:
        tables[0].notes.append(f"Passed over, as holding no figures: {quote_names(skipped)}.")
    return tables


def _open(member: Member, settings: ZoneParameters, scratch: Path) -> list[SourceTable]:
    if not CENSUS_API.match(member.start()):
        return FileOpener(settings.file_settings, ZoneHeaderMatcher(settings), {}).open(member, scratch)
    content = member.start(MAX_API_MEGABYTES * MEGABYTE + 1)
    if len(content) > MAX_API_MEGABYTES * MEGABYTE:
        raise InputError(f"The JSON is larger than {MAX_API_MEGABYTES} MB. {TOO_LARGE}")
    JsonDepthGuard(member.limits).add(content)
    try:
        names, *rows = json.loads(content, parse_int=str, parse_float=str)
        cells = [pa.array(column[1:], pa.string()) for column in zip(names, *rows, strict=True)]
        names = pa.array(names, pa.string()).fill_null("").to_pylist()
    except (ValueError, TypeError):
        raise InputError("The JSON is not a whole list of rows, as the Census API gives. Download it again.") from None
    return [
        SourceTable(names, lambda _: iter([numbered_batch(member.name, 1, len(rows), cells, 1)]), files=[member.name])
    ]


def _read(table: SourceTable, max_cells: int) -> AttributeTable:
    names = unique_names(table.column_names)
    if names[0] == "Label (Grouping)":
        raise InputError(
            "This is a table as data.census.gov shows it, with a column for each place and no ids. "
            "Choose the ZIP download there, which has a row for each place."
        )
    if not (parts := list(_read_parts(table, names, max_cells))):
        raise InputError(NO_ROWS)
    cells, lines, errors = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    if has_key := bool(EUROSTAT_KEY.fullmatch(names[0])):
        cells.insert(0, "geo", cells.pop(names[0]).str.replace(".*,", "", regex=True))
    if (cells := cells.dropna(axis=1, how="all")).empty:
        raise InputError("None of the table's rows fits its header. Save it again as CSV or xlsx.")
    is_eurostat = has_key or any(values.str.fullmatch(EUROSTAT_SYMBOL).any() for _, values in cells.items())
    return AttributeTable(table.files[0], cells, lines, errors, list(table.notes), table.is_text, is_eurostat)


def _read_parts(
    table: SourceTable, names: list[str], max_cells: int
) -> Iterator[tuple[pd.DataFrame, pd.Series, pd.Series]]:
    repeated = 0
    for batch in table.read(list(range(len(names)))):
        if (max_cells := max_cells - len(batch.lines) * len(names)) < 0:
            raise InputError(f"There are more than {MAX_CELLS:,} cells. {TOO_LARGE}")
        if len(batch.lines):
            cells = as_texts(names, batch.cells, len(batch.lines))
            # Millions of equal rows compress to almost nothing, so the file's size is no guard.
            if (repeated := repeated + cells.duplicated().sum()) > MAX_REPEATED_ROWS:
                raise InputError(f"More than {MAX_REPEATED_ROWS:,} rows repeat others. Keep one row for each zone.")
            yield cells, batch.lines.to_pandas(), batch.errors.to_pandas().astype("str")


def join_tables(ids: pd.Index, id_column: str, tables: list[AttributeTable], settings: ZoneParameters) -> JoinResult:
    """Join the tables to the zones on text ids, and list the rows that did not match."""
    parts = []
    for table in tables:
        with prefix_errors(table.file_name, len(tables) > 1):
            parts.append(_join(ids, id_column, table, settings))
    if not any(len(part.values) for part in parts):
        raise InputError(_explain_no_match(ids, id_column, parts[0]))

    # Tables of different places share a column. Tables of different years each get their own.
    values: dict[str, pd.Series] = {}
    labels: dict[str, str] = {}
    for name in dict.fromkeys(name for part in parts for name in part.values):
        sources = [(table, part) for table, part in zip(tables, parts, strict=True) if name in part.values]
        stacked = pd.concat(part.values[name].dropna() for _, part in sources)
        is_one_type = len({part.values[name].dtype for _, part in sources}) == 1
        agree = is_one_type and (stacked.groupby(level=0).nunique() <= 1).all()
        for table, part in sources:
            file_title = f"{name} ({PurePosixPath(table.file_name).with_suffix('')})"
            title = name if agree else unique_names([file_title], taken=values)[0]
            values[title] = stacked[~stacked.index.duplicated()] if agree else part.values[name]
            labels |= {title: part.labels[name]} if name in part.labels else {}
    matched = ids[ids.isin([zone for part in parts for zone in part.values.index])]
    unmatched = pd.concat(part.unmatched for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(matched) < len(ids) and (unmatched["reason"] == NO_ZONE).any():
        notes.append(f"Some zones have no row, and some rows have no zone. {SAME_PLACE}.")
    return JoinResult(
        pd.DataFrame(values, matched),
        labels,
        list(dict.fromkeys(key for part in parts for key in part.keys)),
        sum(part.rows for part in parts),
        unmatched,
        notes,
    )


def _join(ids: pd.Index, id_column: str, table: AttributeTable, settings: ZoneParameters) -> JoinResult:
    key, keys, key_notes = find_key(ids, id_column, table.cells, settings.join_column)
    refuse_rounded(keys, key)
    zones, notes = match_ids(ids, keys)
    cells, labels = table.cells.drop(columns=key, errors="ignore"), {}
    if _starts_with_labels(cells, keys, zones):
        labels = {name: label.replace("!!", ", ") for name, label in cells.iloc[0].dropna().items()}
        cells, keys, zones = cells[1:].dropna(axis=1, how="all"), keys[1:], zones[1:]
        if keys.empty:
            raise InputError(NO_ROWS)
    if cells.columns.empty:
        raise InputError(f"The table holds nothing but the ids in '{key}'. Export it again, with its figures.")
    is_repeat = zones.notna() & zones.duplicated(keep=False)
    is_repeat[is_repeat] = pd.concat([zones[is_repeat], cells[is_repeat]], axis=1, ignore_index=True).duplicated()
    used = zones.notna() & ~is_repeat
    if len(conflicting := keys[used][zones[used].duplicated()]):
        raise InputError(
            f"The table has differing rows for one zone: {quote_names(conflicting.unique())} in '{key}'. "
            f"Keep one row for each zone, such as one year's, or set {mention('join_column')}."
        )
    reasons = pd.Series(NO_ZONE, keys.index).mask(keys.isna(), "The row has no id")
    reasons = table.errors[keys.index].fillna(reasons.mask(is_repeat, "The row repeats an earlier one"))
    unmatched = pd.DataFrame({"file": table.file_name, "line": table.lines, "id": keys, "reason": reasons}, keys.index)[
        ~used
    ]

    typed = type_columns(
        cells[used].set_axis(zones[used]),
        settings,
        is_text=table.is_text,
        is_census=has_census_ids(key, keys),
        is_eurostat=table.is_eurostat,
    )
    return JoinResult(
        typed.table, labels, [key], len(keys), unmatched, [*table.notes, *key_notes, *notes, *typed.notes]
    )


def _starts_with_labels(cells: pd.DataFrame, keys: pd.Series, zones: pd.Series) -> bool:
    """Whether the first row is a second header: it names no zone, and has words where the others have digits."""
    is_words = keys[:1].str.fullmatch(r"\D+|.* .*").all() and not is_numeric(cells.iloc[0].dropna().astype("str")).any()
    if pd.notna(zones.iloc[0]) or not is_words:
        return False
    has_digit, below = keys.dropna().str.contains(r"\d"), cells[1 : LABELS_SAMPLE + 1].loc[:, cells.iloc[0].notna()]
    is_over_ids = not has_digit.iloc[0] and has_digit.iloc[1:].all()
    return is_over_ids or any(is_numeric(values.dropna()).any() for _, values in below.items())


def _explain_no_match(ids: pd.Index, id_column: str, joined: JoinResult) -> str:
    keys = joined.unmatched["id"].dropna()
    return (
        f"No row of the table matches a zone. The polygons have ids such as {quote_names(ids[:2])} in "
        f"'{id_column}', and the table has {quote_names(keys[:2]) or 'none'} in '{joined.keys[0]}'. {SAME_PLACE} "
        f"(block groups, not tracts), or set {mention('id_column')} and {mention('join_column')}."
    )
