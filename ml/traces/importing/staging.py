"""The one pass over the file. It fills the view `parsed` with what each row's cells mean."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.spreadsheets import unprotect
from ml.traces import export_format as marks
from ml.traces.importing import parsing
from ml.traces.importing.cells import Piece, as_text, map_texts, pieces
from ml.traces.importing.columns import Columns
from ml.traces.importing.table import Table
from ml.traces.importing.time_parsing import parse_times, time_macros
from ml.traces.importing.workspace import Workspace

TEXT_ROLES = ["person", "venue", "category", "trajectory"]
OPTIONAL = pa.schema(
    {
        **dict.fromkeys([*TEXT_ROLES, "split", marks.TIMEZONE_COLUMN, marks.ORIGIN_COLUMN], pa.string()),
        **dict.fromkeys(["has_accuracy", "has_offset", "has_split", "has_bad_filling"], pa.bool_()),
        "accuracy": pa.float32(),
    }
)


def stage(
    workspace: Workspace, table: Table, columns: Columns, time_format: str | None, progress: Callable[[float], None]
) -> int:
    """Returns the number of rows. `row` counts them in the order read."""
    workspace.connection.execute(parsing.NUMBER_MACROS + time_macros(time_format))
    positions = columns.positions | columns.marks

    def read() -> Iterator[Piece]:
        for piece in pieces(table.read(list(positions.values())), list(positions)):
            workspace.originals.keep(piece)
            yield piece
            progress(piece.share_read)

    return workspace.store("parsed", read(), lambda piece: _parse(workspace, piece, columns, time_format), OPTIONAL)


def _parse(workspace: Workspace, piece: Piece, columns: Columns, time_format: str | None) -> pa.Table:
    names = columns.names | {name: name for name in columns.marks}
    cells = {role: piece.rows[role] for role in names}
    meanings = {"row": np.arange(len(piece.rows)) + piece.first_row, "fault": piece.rows["fault"]}
    meanings |= {role: as_text(cells[role], names[role]) for role in [*TEXT_ROLES, *marks.MARKS] if role in cells}
    if marks.APOSTROPHE_COLUMN in meanings:
        is_marked = pc.equal(pc.utf8_lower(meanings.pop(marks.APOSTROPHE_COLUMN)), "true").fill_null(False)
        for role in cells.keys() & TEXT_ROLES:
            meanings[role] = pc.if_else(is_marked, map_texts(unprotect, meanings[role]), meanings[role])

    stamps: dict[str, pa.Array] = {role: cells[role] for role in ("time", "date") if role in cells}
    times = parse_times(workspace, stamps, names["time"], time_format)
    meanings |= dict(zip(times.column_names, times.columns, strict=True))
    if "point" in cells:
        meanings |= parsing.parse_points(workspace, cells["point"], names["point"])
    else:
        for axis, role in (("x", "longitude"), ("y", "latitude")):
            meanings[axis] = parsing.parse_axis(workspace, cells[role], names[role], role)
    if "accuracy" in cells:
        meanings |= parsing.parse_accuracy(workspace, cells["accuracy"], names["accuracy"], cells.get("latitude"))
    if marks.IMPUTED_COLUMN in cells:
        meanings |= parsing.parse_filling(workspace, cells[marks.IMPUTED_COLUMN], cells[marks.PROBABILITY_COLUMN])
    for role in ("offset", "split"):
        if role in cells:
            meanings |= parsing.parse_few(workspace, role, cells[role], names[role])
    return pa.table(meanings)
