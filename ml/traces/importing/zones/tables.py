"""An upload's attribute tables as text, with what is particular to their publishers' files taken off."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.formats import Opener
from ml.traces.importing.limits import MEGABYTE, Limits
from ml.traces.importing.listing import list_members
from ml.traces.importing.members import Member, blaming
from ml.traces.importing.names import Roles
from ml.traces.importing.nesting import Nesting
from ml.traces.importing.table import NotData, Table, listed, numbered_batch
from ml.traces.importing.zones import columns
from ml.traces.importing.zones.missing import EUROSTAT_SYMBOL
from ml.traces.importing.zones.parameters import ZoneParameters

DOCUMENTATION = re.compile(r"(?i)([-_]metadata[-_.]|table[-_](notes|title)|(^|/)(aff_)?(readme|licen[cs]e))[^/]*$")
CENSUS_API = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\[\s*"')
EUROSTAT_KEY = re.compile(r"(?i)(\w+,)*geo\\time(_period)?")  # the dimensions of a series, the place last
MOST_CELLS = 50_000_000
MOST_REPEATED_ROWS = 100_000
MOST_API_MEGABYTES = 200
MOST_TABLES = 200
NO_ROWS = "The file has no rows below its header. Export it again."
TOO_LARGE = "Keep only the rows and columns that you need."


@dataclass(frozen=True)
class AttributeTable:
    file_name: str
    cells: pd.DataFrame
    lines: pd.Series
    faults: pd.Series  # why a row could not be split into cells
    notes: list[str]
    is_text: bool
    is_eurostat: bool


class IdRoles(Roles):
    """Tells the readers that a header is a row that names an id, or years in a run, whatever delimiters it holds."""

    def __init__(self, settings: ZoneParameters) -> None:
        super().__init__(settings.file_settings)
        asked = [columns.plain(name) for name in (settings.join_column, settings.id_column) if name]
        self._id_names = re.compile(
            "|".join([*columns.ID_NAMES, *columns.VAGUE_ID_NAMES, "state|geo|.*geotime(period)?", *asked])
        )

    def count_known(self, names: Iterable[str]) -> int:
        filled = [columns.plain(name) for name in names if name.strip()]
        years = [int(name) for name in filled if re.fullmatch(r"(19|20)\d\d", name)]
        has_years = len(years) > 2 and {later - earlier for earlier, later in pairwise(years)} in ({1}, {-1})
        return 2 if has_years or (len(filled) > 1 and any(map(self._id_names.fullmatch, filled))) else 0


def read_attribute_tables(path: Path, settings: ZoneParameters, limits: Limits, scratch: Path) -> list[AttributeTable]:
    members = list_members(path, limits).members
    wanted = [member for member in members if not DOCUMENTATION.search(member.name)] or members
    if len(wanted) > MOST_TABLES:
        raise InputError(f"The upload holds more than {MOST_TABLES} tables. Join them into fewer.")
    tables: list[AttributeTable] = []
    for member in wanted:
        with blaming(member.name, len(members) > 1):
            try:
                for table in _open(member, settings, scratch):
                    if len(table.column_names) > 1 or len(wanted) == 1:
                        tables.append(_read(table, MOST_CELLS - sum(other.cells.size for other in tables)))
            except NotData:
                if len(wanted) == 1:
                    raise
    if not tables:
        raise InputError("No file holds a table. Give one as CSV, xlsx, Parquet or the Census API's JSON.")
    read = {table.file_name for table in tables}
    if passed_over := [member.name for member in members if not any(name.startswith(member.name) for name in read)]:
        tables[0].notes.append(f"Passed over, as holding no figures: {listed(passed_over)}.")
    return tables


def _open(member: Member, settings: ZoneParameters, scratch: Path) -> list[Table]:
    if not CENSUS_API.match(member.start()):
        return Opener(settings.file_settings, IdRoles(settings), {}).open(member, scratch)
    content = member.start(MOST_API_MEGABYTES * MEGABYTE + 1)
    if len(content) > MOST_API_MEGABYTES * MEGABYTE:
        raise InputError(f"The JSON is larger than {MOST_API_MEGABYTES} MB. {TOO_LARGE}")
    Nesting(member.limits).add(content)
    try:
        names, *rows = json.loads(content, parse_int=str, parse_float=str)
        cells = [pa.array(column[1:], pa.string()) for column in zip(names, *rows, strict=True)]
        names = pa.array(names, pa.string()).fill_null("").to_pylist()
    except (ValueError, TypeError):
        raise InputError("The JSON is not a whole list of rows, as the Census API gives. Download it again.") from None
    return [Table(names, lambda _: iter([numbered_batch(member.name, 1, len(rows), cells, 1)]), files=[member.name])]


def _read(table: Table, most_cells: int) -> AttributeTable:
    names = columns.distinct(table.column_names)
    if names[0] == "Label (Grouping)":
        raise InputError(
            "This is a table as data.census.gov shows it, with a column for each place and no ids. "
            "Choose the ZIP download there, which has a row for each place."
        )
    if not (parts := list(_parts(table, names, most_cells))):
        raise InputError(NO_ROWS)
    cells, lines, faults = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    if has_key := bool(EUROSTAT_KEY.fullmatch(names[0])):
        cells.insert(0, "geo", cells.pop(names[0]).str.replace(".*,", "", regex=True))
    if (cells := cells.dropna(axis=1, how="all")).empty:
        raise InputError("None of the table's rows fits its header. Save it again as CSV or xlsx.")
    is_eurostat = has_key or any(values.str.fullmatch(EUROSTAT_SYMBOL).any() for _, values in cells.items())
    return AttributeTable(table.files[0], cells, lines, faults, list(table.notes), table.is_text, is_eurostat)


def _parts(table: Table, names: list[str], most_cells: int) -> Iterator[tuple[pd.DataFrame, pd.Series, pd.Series]]:
    repeated = 0
    for batch in table.read(list(range(len(names)))):
        if (most_cells := most_cells - len(batch.lines) * len(names)) < 0:
            raise InputError(f"There are more than {MOST_CELLS:,} cells. {TOO_LARGE}")
        if len(batch.lines):
            cells = columns.as_texts(names, batch.cells, len(batch.lines))
            # Packed, millions of equal rows take no room, so the file's size is no guard.
            if (repeated := repeated + cells.duplicated().sum()) > MOST_REPEATED_ROWS:
                raise InputError(f"More than {MOST_REPEATED_ROWS:,} rows repeat others. Keep one row for each zone.")
            yield cells, batch.lines.to_pandas(), batch.faults.to_pandas().astype("str")
