"""Excel workbooks. openpyxl streams a sheet and, unlike the faster libraries, tells `007` from 7 by a cell's format."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.headers import find_header, is_nameless
from ml.traces.importing.listing import DOCUMENT_PARTS, check_entry, open_zip
from ml.traces.importing.members import Member, blaming
from ml.traces.importing.names import Roles
from ml.traces.importing.table import Batch, Empty, NotData, Table, listed
from ml.traces.importing.text import HEAD_LINES

ALL_SHEETS = "*"
BATCH_ROWS = 2_000
LAST_ROW = 1_048_576
EXACT_BELOW = 10**15  # Excel keeps 15 digits
DAMAGED = "The workbook is damaged. Open it in a spreadsheet, and save it again as xlsx or CSV."


def open_workbook(member: Member, settings: FileSettings, roles: Roles, scratch: Path) -> list[Table]:
    """A table for each sheet that is to be read."""
    workbook = _load(member, scratch)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if settings.sheet in sheets:
        return [_open_sheet(member.name, sheets[settings.sheet], roles)]
    if settings.sheet not in (None, ALL_SHEETS):
        raise InputError(
            f"The workbook has the sheets {listed(sheets)}. Set {settings.mention('sheet')} to one of them."
        )

    tables = {}
    for title, sheet in sheets.items():
        if sheet.sheet_state == "visible" and next(_rows(sheet), None):
            with blaming(title, len(sheets) > 1):
                tables[title] = _open_sheet(f"{member.name}/{title}" if settings.sheet else member.name, sheet, roles)
    if not tables:
        raise Empty("The workbook has no rows. Export it again.")
    if settings.sheet:
        return list(tables.values())
    records = [title for title, table in tables.items() if roles.suggest_records(table.column_names)] or list(tables)
    # Rows that overflow a sheet often go on in the next, with no header.
    records += [title for title, table in tables.items() if title not in records and is_nameless(table.column_names)]
    if len(records) > 1:
        raise InputError(
            f"The sheets {listed(records)} each hold a table. "
            f"Set {settings.mention('sheet')} to one of them, or to {ALL_SHEETS} to read them all."
        )
    if len(sheets) > 1:
        tables[records[0]].notes.append(f"Of the sheets {listed(sheets)}, '{records[0]}' was read.")
    return [tables[records[0]]]


def _load(member: Member, scratch: Path) -> Any:
    import openpyxl  # slow to import, and most uploads need none of it

    path = member.on_disk(scratch)
    with closing(open_zip(path, member.limits)) as archive:
        parts = archive.infolist()
    names = {part.filename for part in parts}
    if not names & DOCUMENT_PARTS:
        raise InputError(
            "The file is a zip archive inside another archive. Unpack the outer one, and upload its files."
        )
    if not any(name.startswith("xl/workbook") and name.endswith(".xml") for name in names):
        raise NotData("The file is an office document, but no xlsx workbook. Save its table as xlsx or CSV.")
    for part in parts:
        check_entry(part, member.limits)
    member.limits.check_workbook(size := sum(part.file_size for part in parts))
    member.allowance.count(member.name, size)
    member.allowance.read += size
    with _reading():  # as bytes, because openpyxl judges a path by its suffix, and would keep it open
        content = io.BytesIO(path.read_bytes())
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
    for sheet in workbook.worksheets:
        sheet.stated_rows = sheet.max_row or LAST_ROW
        sheet.reset_dimensions()  # some programs state too few rows, and openpyxl would stop there
    return workbook


def _open_sheet(name: str, sheet: Any, roles: Roles) -> Table:
    head = {line: list(map(_text, cells)) for line, cells in islice(_rows(sheet), HEAD_LINES)}
    header = find_header(head, roles)

    def read(positions: list[int]) -> Iterator[Batch]:
        rows = ((line, cells) for line, cells in _rows(sheet) if line > header.last_line)
        while some := dict(islice(rows, BATCH_ROWS)):
            cells = [[_text(row[at]) if at < len(row) else "" for row in some.values()] for at in positions]
            columns, faults = [pa.array(column, pa.string()) for column in cells], pa.nulls(len(some), pa.string())
            yield Batch(name, pa.array(list(some)), columns, faults, min(max(some) / sheet.stated_rows, 1))

    return Table(header.names, read, list(header.notes), files=[name])


def _rows(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The rows that hold anything, by their numbers."""
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _reading():
            some = list(islice(rows, HEAD_LINES))
        if not some:
            return
        if some[-1][0] > LAST_ROW:
            raise InputError(DAMAGED)
        for line, cells in some:
            if any(cell.value is not None and str(cell.value).strip() for cell in cells):
                yield line, cells


def _text(cell: Any) -> str:
    """The whole value, however few digits the cell shows. Only leading zeros are taken from its format."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, timedelta):
        return str(value).zfill(8)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if not abs(value) < EXACT_BELOW:  # in the form in which an id is rejected as rounded
        return f"{Decimal(value):.15E}"
    if value != int(value):
        return repr(value)
    try:
        digits = cell.number_format
    except IndexError:  # a workbook with no styles
        digits = ""
    return str(int(value)).zfill(0 if digits.strip("0") else len(digits))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and extensions
            yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, SyntaxError, LookupError, TypeError, ValueError):
        raise InputError(DAMAGED) from None
