"""Whether an upload has a person, for an erasure."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError, Metrics, Reporter
from ml.traces.importing.cells import as_text
from ml.traces.importing.columns import map_columns
from ml.traces.importing.formats import open_table
from ml.traces.importing.limits import Limits
from ml.traces.importing.listing import ZIP, check_entry, list_members, open_zip
from ml.traces.importing.members import Member
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.table import NotData, Table
from ml.traces.importing.text import open_text
from ml.traces.matches import Match


def search(parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path, person: str) -> Metrics:
    """First in the person column, as an import would read it. Then in all of each file, whatever its shape."""
    limits = Limits.from_environment()
    with suppress(InputError):
        table = open_table(file, parameters, limits, out)
        column = map_columns(table.column_names, parameters).positions.get("person")
        if column is not None and _in_cells(table, [column], f"^'?{re.escape(person)}$"):  # an export may put ' first
            return {"match": Match.ROW}
    upload, word = list_members(file, limits), _as_word(person)
    if _has(pa.array([*upload.passed_over, *(member.name for member in upload.members)]), word):
        return {"match": Match.TEXT}
    unopened = Match.UNKNOWN if upload.passed_over else Match.NONE
    return {"match": max(unopened, *(_search_file(member, word, parameters, out) for member in upload.members))}


def _as_word(person: str) -> str:
    if person.isdecimal():  # 48.2 does not have the id 2
        return rf"(^|[^\pL\pN.]|(^|\D)\.){person}($|[^\pL\pN.]|\.($|\D))"
    spellings = "|".join(map(re.escape, [person, json.dumps(person)[1:-1]]))
    return rf"(^|[^\pL\pN])({spellings})($|[^\pL\pN])"


def _search_file(member: Member, word: str, parameters: ImportParameters, scratch: Path) -> Match:
    try:
        if member.start().startswith(ZIP):  # a workbook's XML also has its title lines and its other sheets
            return max(_search_file(part, word, parameters, scratch) for part in _parts(member, scratch))
        try:
            is_found = _in_text(member, word, parameters)
        except NotData:
            table = open_table(member.on_disk(scratch), parameters, member.limits, scratch)
            columns = list(range(len(table.column_names)))
            is_found = _has(pa.array(table.column_names), word) or _in_cells(table, columns, word)
    except InputError:
        return Match.UNKNOWN
    return Match.TEXT if is_found else Match.NONE


def _parts(member: Member, scratch: Path) -> list[Member]:
    archive = open_zip(member.on_disk(scratch), member.limits)
    for entry in archive.infolist():
        check_entry(entry, member.limits)
    return [
        Member(entry.filename, entry.file_size, member.allowance, partial(archive.open, entry))
        for entry in archive.infolist()
    ]


def _in_text(member: Member, word: str, parameters: ImportParameters) -> bool:
    for block, _ in open_text(member, parameters).blocks():
        if "\0" in block:
            raise NotData("The file is not text.")
        if _has(pa.array([block]), word):
            return True
    return False


def _in_cells(table: Table, positions: list[int], pattern: str) -> bool:
    return any(_has(as_text(cells, ""), pattern) for batch in table.read(positions) for cells in batch.cells)


def _has(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(texts, pattern).true_count)
