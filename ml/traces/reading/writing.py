"""The good rows as a records file: sorted, and without duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.traces.reading.workspace import Workspace
from ml.traces.records import SCHEMA


@dataclass
class Written:
    records: int = 0
    duplicates_kept: int = 0


def write_records(workspace: Workspace, path: Path, is_anonymous: bool, progress: Callable[[int], None]) -> Written:
    """Also makes the view `duplicates`, of the rows that were left out."""
    # Every column is in the order, so that the file's own order leaves no trace and duplicates end up side by side.
    order = dict.fromkeys(["trajectory" if is_anonymous else "person", *SCHEMA.names])
    query = (
        f'SELECT {", ".join(SCHEMA.names)}, "row" FROM judged WHERE reason IS NULL ORDER BY {", ".join(order)}, "row"'
    )
    written = Written()

    def duplicates(writer: pq.ParquetWriter) -> Iterator[pa.Table]:
        last = None
        for batch in workspace.batches(query):
            rows = pa.Table.from_batches([batch])
            repeats = _repeats_previous(rows, last)
            # Whoever published a split counted these rows, and figures are only comparable on the same ones.
            dropped = pc.and_(repeats, rows["split"].is_null())
            records = rows.select(SCHEMA.names).filter(pc.invert(dropped)).cast(SCHEMA)
            writer.write_table(records)
            written.records += len(records)
            written.duplicates_kept += pc.sum(pc.and_not(repeats, dropped)).as_py()
            last = rows.slice(len(rows) - 1)
            progress(written.records)
            yield rows.select(["row"]).filter(dropped)

    with pq.ParquetWriter(path, SCHEMA, use_dictionary=["person", "venue", "category", "trajectory", "split"]) as file:
        if not workspace.store("duplicates", duplicates(file)):
            workspace.connection.execute('CREATE TABLE duplicates ("row" BIGINT)')
    return written


def _repeats_previous(rows: pa.Table, last: pa.Table | None) -> pa.ChunkedArray:
    before_first = last or pa.Table.from_pylist([{}], rows.schema)
    previous = pa.concat_tables([before_first, rows]).slice(0, len(rows))
    same = (
        pc.coalesce(pc.equal(rows[name], previous[name]), pc.and_(rows[name].is_null(), previous[name].is_null()))
        for name in SCHEMA.names
    )
    return reduce(pc.and_, same)
