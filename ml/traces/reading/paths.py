"""What a file's name and folders say about its rows, as further columns."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from ml.traces.reading.columns import Columns
from ml.traces.reading.layouts import layout_of
from ml.traces.reading.names import Roles, is_measure, usual_role
from ml.traces.reading.parameters import FILE, FOLDER, UnsettledError, mention
from ml.traces.reading.table import Batch, Reader, Table
from ml.traces.reading.workspace import Workspace

PARTITION = re.compile(r"(?:^|/)([^/=]+)=([^/]*)(?=/)")  # as Spark and Hive write them: date=2021-03-13/
SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|dat|plt|gpx|gpkg|shp|xlsx|(geo)?parquet|(geo|nd)?jsonl?|gz|zip))+$", re.IGNORECASE
)
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
NAMES_NO_PERSON = re.compile(
    r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d|(?!\d))|(?<![a-z])(part|chunk|day|week|sheet|data|export)[-_ ]?\d",
    re.IGNORECASE,
)

Cell = Callable[[str], str | None]  # of a file's name


def with_path_columns(table: Table, roles: Roles, upload: Path) -> Table:
    own = {name.casefold() for name in table.column_names}
    keys = dict.fromkeys(key for name in table.files for key, _ in PARTITION.findall(name))
    added: dict[str, Cell] = {key: partial(_partition, key) for key in keys if key.casefold() not in own}
    names = [*table.column_names, *added]
    has_person = any(usual_role(name) == "person" for name in names)
    is_traces = roles.suggest_records(names)

    if len(table.files) > 1 or (not has_person and is_traces) or roles.of(FILE):
        added[FILE] = _stem
    if len(table.files) > 1 or roles.of(FOLDER):
        added[FOLDER] = lambda name: _folder(name) or (_stem(upload.name) if upload.is_file() else "upload")
    if is_traces and not has_person and (found := _find_person(table, names, roles, added)):
        source, person_of = found
        added[f"person ({source})"] = person_of
        if not (roles.among(names) | roles.among([FILE, FOLDER])) & {"person"}:
            table.notes.append(
                f"No column names the person, so the {source} does, as in '{person_of(table.files[0])}'. "
                f"{mention('person_column')} changes that."
            )
    cells_of, width = list(added.values()), len(table.column_names)

    def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
        stored = [position for position in positions if position < width]
        for batch in reader(stored):
            cells = dict(zip(stored, batch.cells, strict=True))
            for position in set(positions) - set(stored):
                value = pa.scalar(cells_of[position - width](batch.file_name), pa.string())
                cells[position] = pa.repeat(value, len(batch.lines))
            yield replace(batch, cells=[cells[position] for position in positions])

    return table.derive([*table.column_names, *added], read)


def check_files_are_people(workspace: Workspace, columns: Columns) -> None:
    """Files that cover the same period are different people's. Those that follow one another may be one person's."""
    source = next((one for one in (FILE, FOLDER) if columns.names.get("person") == f"person ({one})"), None)
    if not source or "person" in columns.chosen:
        return
    people, overlapping = workspace.one("""
        SELECT count(*), count(*) FILTER (overlap) FROM (
            SELECT min(instant) < max(max(instant)) OVER (walk ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                OR max(instant) > lead(min(instant)) OVER walk
                OR count(*) OVER (PARTITION BY min(instant)) > 1 AS overlap
            FROM converted WHERE reason IS NULL GROUP BY person WINDOW walk AS (ORDER BY min(instant))
        )
    """)
    if people > 1 and overlapping <= people / 2:
        other = FOLDER if source == FILE else FILE
        raise UnsettledError(
            f"No column names the person, and the files follow one another in time, so they may all be one person's. "
            f"If so, choose the {other} as {mention('person_column', other)}. If not, choose the {source} as "
            f"{mention('person_column', source)}."
        )


def _find_person(table: Table, names: list[str], roles: Roles, added: dict[str, Cell]) -> tuple[str, Cell] | None:
    """Only where one reading is left. Otherwise the analyst is asked, and may choose the file's or folder's name."""
    if table.layout and (pattern := table.layout.person):

        def in_path(name: str) -> str | None:
            found = re.search(pattern, name.removesuffix(".gz"))
            return found[1] if found else None

        return ("file's path", in_path) if any(map(in_path, table.files)) else None
    may_name_people = any(roles.of(name) in (None, "trajectory") and not is_measure(name) for name in names)
    if may_name_people and not layout_of(names).is_personal:
        return None
    stems, folders = set(map(_stem, table.files)), {PurePosixPath(name).parent for name in table.files}
    source = FILE if len(folders) == 1 else FOLDER if len(stems) == 1 else None
    if source and len(table.files) > 1:
        people = {added[source](name) or "" for name in table.files}
        if any(map(NAMES_NO_PERSON.search, people)) or len(people) < max(len(stems), len(folders)):
            return None
    return (source, added[source]) if source else None


def _stem(name: str) -> str:
    return SUFFIXES.sub("", name.rpartition("/")[2])


def _folder(name: str) -> str:
    return _stem(name.rpartition("/")[0])


def _partition(key: str, name: str) -> str | None:
    value = dict(PARTITION.findall(name)).get(key, NO_PARTITION)
    return None if value == NO_PARTITION else unquote(value)
