"""What a file's name and folders say about its rows, as further columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from ml.contract import InputError
from ml.traces.importing.cells import as_text
from ml.traces.importing.columns import Columns
from ml.traces.importing.layouts import Layout, layout_of
from ml.traces.importing.names import Roles, plain, position_of, usual_role
from ml.traces.importing.parameters import FILE, FOLDER, UnsettledError, mention
from ml.traces.importing.table import Batch, Reader, Table
from ml.traces.importing.workspace import Workspace

PARTITION = re.compile(r"(?:^|/)([^/=]+)=([^/]*)(?=/)")  # as Spark and Hive write them: date=2021-03-13/
SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|dat|plt|rec|gpx|gpkg|shp|xlsx|(geo)?parquet|(geo|nd)?jsonl?|gz|zip))+$", re.IGNORECASE
)
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
NAMES_NO_PERSON = re.compile(
    r"(19|20)\d\d[-_.]?(0[1-9]|1[0-2])([-_.]?[0-3]\d|(?!\d))|(?<![a-z])(part|chunk|day|week|sheet|data|export)[-_ ]?\d",
    re.IGNORECASE,
)
MEASURES = (
    "altitude alt elevation ele z speed velocity heading bearing course hdop vdop pdop satellites sat battery occupied"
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
        added[FOLDER] = _name_folders(table.files, _stem(upload.name) if upload.is_file() else "upload")
    layout = layout_of(table.column_names)
    if is_traces and not has_person and (found := _find_person(table, layout, names, roles, added)):
        source, person_of = found
        added[f"person ({source})"] = person_of
        if "person" not in roles.among([*names, FILE, FOLDER]):
            table = _with_one_device(table, layout)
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


def _find_person(
    table: Table, layout: Layout, names: list[str], roles: Roles, added: dict[str, Cell]
) -> tuple[str, Cell] | None:
    """Only where one reading is left. Otherwise the analyst is asked, and may choose the file's or folder's name."""

    def in_path(name: str) -> str | None:
        found = re.search(layout.person, name.removesuffix(".gz")) if layout.person else None
        return found[1] if found else None

    if any(map(in_path, table.files)):
        return "file's path", in_path
    others = [name for name in names if roles.of(name) in (None, "trajectory") and plain(name) not in MEASURES.split()]
    if others and not layout.devices:
        return None
    stems, folders = set(map(_stem, table.files)), {PurePosixPath(name).parent for name in table.files}
    source = FILE if len(folders) == 1 else FOLDER if len(stems) == 1 else None
    if source and (len(table.files) > 1 or layout.person):
        people = {added[source](name) or "" for name in table.files}
        if any(map(NAMES_NO_PERSON.search, people)) or len(people) < max(len(stems), len(folders)):
            return None
    return (source, added[source]) if source else None


def _with_one_device(table: Table, layout: Layout) -> Table:
    """Several devices in a file may be several people's, or be in two places at once."""
    positions = [at for name in layout.devices if (at := position_of(name, table.column_names)) is not None]
    if not positions:
        return table
    name, seen = table.column_names[positions[0]], defaultdict[str, set[str]](set)

    def check(batch: Batch, cells: pa.Array) -> Batch:
        devices = seen[batch.file_name]
        devices.update(as_text(cells, name).filter(batch.faults.is_null()).drop_null().unique().to_pylist())
        if len(devices) > 1:
            raise InputError(
                f"The column '{name}' names several devices in one file. To keep them apart, choose it as "
                f"{mention('person_column', name)}. If one person carried them in turn, choose the file's name as "
                f"{mention('person_column', FILE)}."
            )
        return batch

    return table.checked(positions[0], check)


def _stem(name: str) -> str:
    return SUFFIXES.sub("", name.rpartition("/")[2])


def _name_folders(files: list[str], top: str) -> Cell:
    """By the deepest level at which they differ: 'ann' in ann/activities/ beside bob/activities/."""

    def upwards(name: str) -> list[str]:
        return [*(_stem(folder) for folder in reversed(name.split("/")[:-1])), top]

    level = next((at for at, folders in enumerate(zip_longest(*map(upwards, files))) if len(set(folders)) > 1), 0)
    return lambda name: upwards(name)[: level + 1][-1]


def _partition(key: str, name: str) -> str | None:
    value = dict(PARTITION.findall(name)).get(key, NO_PARTITION)
    return None if value == NO_PARTITION else unquote(value)
