"""The one pass over the file. It fills the view `parsed`: where each row came from, its cells, and what they mean."""

import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.reading.columns import ROLES, Columns
from ml.traces.reading.parsing import MACROS, parse_query
from ml.traces.reading.table import Table
from ml.traces.reading.workspace import Workspace

BLANKS = pa.array(["", "NULL", "null", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "<NA>", r"\N"])


def stage(workspace: Workspace, table: Table, columns: Columns, progress: Callable[[float], None]) -> int:
    """Returns the number of rows. `row` counts them in the order read."""
    workspace.connection.execute(MACROS)
    query = parse_query(columns.positions)

    def parsed() -> Iterator[pa.Table]:
        done = 0
        for batch in table.read(list(columns.positions.values())):
            count = len(batch.lines)
            cells = dict(zip(columns.positions, map(_clean, batch.cells), strict=True))
            workspace.connection.register("batch", pa.table(cells))
            meanings = workspace.connection.sql(query).to_arrow_table()
            yield pa.table(
                {
                    "row": np.arange(count) + done,
                    "file": pa.repeat(batch.file_name, count),
                    "line": batch.lines,
                    "fault": batch.faults,
                    **(dict.fromkeys(ROLES, pa.nulls(count, pa.string())) | cells),
                    **dict(zip(meanings.column_names, meanings.columns, strict=True)),
                }
            )
            done += count
            progress(batch.share_read)

    return workspace.store("parsed", parsed())


def _clean(cells: pa.Array) -> pa.Array:
    """Texts that look the same become the same. NUL is padding, and PostgreSQL cannot store it."""
    if not pc.all(pc.ascii_is_printable(cells)).as_py():
        distinct = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", text.replace("\0", "")) for text in distinct.dictionary.to_pylist()]
        cells = pa.array(composed, pa.string()).take(distinct.indices)
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, BLANKS), None, cells)
