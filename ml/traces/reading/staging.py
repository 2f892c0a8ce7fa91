"""The one pass over the file. It fills the view `parsed`: where each row came from, its cells, and what they mean."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from ml.traces.reading.cells import as_text, pieces
from ml.traces.reading.columns import ROLES, Columns
from ml.traces.reading.parsing import MACROS, parse_query, time_macros
from ml.traces.reading.table import Table
from ml.traces.reading.workspace import Workspace


def stage(
    workspace: Workspace, table: Table, columns: Columns, time_format: str | None, progress: Callable[[float], None]
) -> int:
    """Returns the number of rows. `row` counts them in the order read."""
    workspace.connection.execute(MACROS + time_macros(time_format))
    query = parse_query(columns.positions)

    def parsed() -> Iterator[pa.Table]:
        done = 0
        for piece in pieces(table.read(list(columns.positions.values())), list(columns.positions)):
            count = len(piece.rows)
            cells = {role: as_text(piece.rows[role].chunk(0), name) for role, name in columns.names.items()}
            workspace.connection.register("batch", pa.table(cells))
            meanings = workspace.connection.sql(query).to_arrow_table()
            yield pa.table(
                {
                    "row": np.arange(count) + done,
                    "file": piece.rows["file"],
                    "line": piece.rows["line"],
                    "fault": piece.rows["fault"].cast(pa.string()),
                    **(dict.fromkeys(ROLES, pa.nulls(count, pa.string())) | cells),
                    **dict(zip(meanings.column_names, meanings.columns, strict=True)),
                }
            )
            done += count
            progress(piece.share_read)

    return workspace.store("parsed", parsed())
