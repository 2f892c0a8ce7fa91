"""Search an upload for a person's id, for an erasure."""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ml.contract import InputError, Metrics, Reporter
from ml.traces.importing.columns import map_columns
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.parameters import ImportParameters
from ml.traces.importing.readers.formats import open_table
from ml.traces.importing.readers.text import open_text
from ml.traces.importing.readers.upload import ZIP, Member, check_entry, list_members, open_zip
from ml.traces.importing.table import NotATableError, SourceTable, as_text
from ml.traces.matches import Match


def search(parameters: ImportParameters, out: Path, reporter: Reporter, *, file: Path, person: str) -> Metrics:
    """Look in the person column, as an import would read it. Then look in the whole of each file, in any format."""
    limits = ImportLimits.from_environment()
    with suppress(InputError):
        table = open_table(file, parameters, limits, out)
        column = map_columns(table.column_names, parameters).positions.get("person")
        if column is not None and _in_cells(table, [column], f"^'?{re.escape(person)}$"):  # an export may put ' first
            return {"match": Match.ROW}
    upload, word = list_members(file, limits), _word_pattern(person)
    if _any_match(pa.array([*upload.skipped, *(member.name for member in upload.members)]), word):
        return {"match": Match.TEXT}
    floor = Match.UNKNOWN if upload.skipped else Match.NONE
    return {"match": max(floor, *(_search_file(member, word, parameters, out) for member in upload.members))}


def _word_pattern(person: str) -> str:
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
        except NotATableError:
            table = open_table(member.on_disk(scratch), parameters, member.limits, scratch)
            columns = list(range(len(table.column_names)))
            is_found = _any_match(pa.array(table.column_names), word) or _in_cells(table, columns, word)
    except InputError:
        return Match.UNKNOWN
    return Match.TEXT if is_found else Match.NONE


def _parts(member: Member, scratch: Path) -> list[Member]:
    archive = open_zip(member.on_disk(scratch), member.limits)
    for entry in archive.infolist():
        check_entry(entry, member.limits)
    return [
        Member(entry.filename, entry.file_size, member.budget, partial(archive.open, entry))
        for entry in archive.infolist()
    ]


def _in_text(member: Member, word: str, parameters: ImportParameters) -> bool:
    for block, _ in open_text(member, parameters).blocks():
        if "\0" in block:
            raise NotATableError("The file is not text.")
        if _any_match(pa.array([block]), word):
            return True
    return False


def _in_cells(table: SourceTable, positions: list[int], pattern: str) -> bool:
    return any(_any_match(as_text(cells, ""), pattern) for batch in table.read(positions) for cells in batch.cells)


def _any_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(texts, pattern).true_count)
