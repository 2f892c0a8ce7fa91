"""An upload's attribute tables as text, with what is particular to the Census Bureau's files taken off."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ml.contract import InputError
from ml.traces.reading.formats import Opener
from ml.traces.reading.limits import MEGABYTE, Limits
from ml.traces.reading.listing import list_members
from ml.traces.reading.members import Member, blaming
from ml.traces.reading.names import Roles
from ml.traces.reading.table import NotData, Table, listed, numbered_batch
from ml.traces.zones import columns
from ml.traces.zones.parameters import ZoneParameters

DOCUMENTATION = re.compile(r"(?i)([-_]metadata[-_.]|table[-_](notes|title)|(^|/)(aff_)?(readme|licen[cs]e))[^/]*$")
CENSUS_API = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\[\s*"')
LABEL_ROW_IDS = {"Geography", "id", "Id"}  # what stands under GEO_ID in the second header row, by year of download
MOST_CELLS = 50_000_000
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
    labels: dict[str, str]
    notes: list[str]
    is_text: bool


class IdRoles(Roles):
    """Tells the readers that a header is a row that names an id, whatever delimiters the names of places hold."""

    def __init__(self, settings: ZoneParameters) -> None:
        super().__init__(settings.file_settings)
        asked = [columns.plain(name) for name in (settings.join_column, settings.id_column) if name]
        self._id_names = re.compile("|".join([*columns.ID_NAMES, *columns.VAGUE_ID_NAMES, "state", *asked]))

    def count_known(self, names: Iterable[str]) -> int:
        filled = [columns.plain(name) for name in names if name.strip()]
        return 2 if len(filled) > 1 and any(map(self._id_names.fullmatch, filled)) else 0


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
    try:
        names, *rows = json.loads(content, parse_int=str, parse_float=str)
        cells = [pa.array(column[1:], pa.string()) for column in zip(names, *rows, strict=True)]
        names = pa.array(names, pa.string()).fill_null("").to_pylist()
    except (ValueError, TypeError, RecursionError):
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
    labels = {}
    if columns.plain(names[0]) == "geoid" and cells.iloc[0, 0] in LABEL_ROW_IDS:
        labels = {name: label.replace("!!", ", ") for name, label in cells.iloc[0].dropna().items()}
        cells, lines, faults = cells[1:], lines[1:], faults[1:]
        if cells.empty:
            raise InputError(NO_ROWS)
    cells = cells.dropna(axis=1, how="all")
    return AttributeTable(table.files[0], cells, lines, faults, labels, list(table.notes), table.is_text)


def _parts(table: Table, names: list[str], most_cells: int) -> Iterator[tuple[pd.DataFrame, pd.Series, pd.Series]]:
    for batch in table.read(list(range(len(names)))):
        if (most_cells := most_cells - len(batch.lines) * len(names)) < 0:
            raise InputError(f"There are more than {MOST_CELLS:,} cells. {TOO_LARGE}")
        if len(batch.lines):
            cells = columns.as_texts(names, batch.cells, len(batch.lines))
            yield cells, batch.lines.to_pandas(), batch.faults.to_pandas().astype("str")
