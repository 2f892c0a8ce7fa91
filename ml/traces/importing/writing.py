"""The good rows as a records file: sorted, and without duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.importing.plan import Plan
from ml.traces.importing.workspace import Workspace
from ml.traces.records import SCHEMA, records_writer


@dataclass
class Written:
    records: int = 0
    second_places: int = 0  # records that put their owner somewhere else at the instant of the one before
    duplicates_kept: int = 0


def write_records(workspace: Workspace, folder: Path, plan: Plan, progress: Callable[[int], None]) -> Written:
    """Also makes the view `duplicates`, of the rows that were left out."""
    # Every column is in the order, so that the file's own order leaves no trace and duplicates end up side by side.
    extras = sorted([*plan.carried, "utc_offset"], key=SCHEMA.names.index)
    names = list(dict.fromkeys([plan.owner, "instant", "longitude", "latitude", *extras]))
    query = f'SELECT {", ".join(names)}, "row" FROM judged WHERE reason IS NULL ORDER BY ALL'
    written = Written()

    def sorted_rows() -> Iterator[tuple[pa.Table, pa.Table]]:
        """The records and the duplicates of each batch."""
        last = None
        for batch in workspace.batches(query):
            rows = pa.Table.from_batches([batch])
            same = _same_as_previous(last or pa.Table.from_pylist([{}], rows.schema), rows, names)
            # Whoever published a split counted these rows, and figures are only comparable on the same ones.
            is_dropped = same[-1] & (rows["split"].is_null().to_numpy() if "split" in names else True)
            kept, last = rows.filter(~is_dropped) if is_dropped.any() else rows, rows[-1:]
            written.records += len(kept)
            written.second_places += int((same[1] & ~same[3]).sum())
            written.duplicates_kept += int((same[-1] & ~is_dropped).sum())
            yield kept, rows.select(["row"]).filter(is_dropped)
            progress(written.records)

    with records_writer(folder) as file:

        def write(batch: tuple[pa.Table, pa.Table]) -> pa.Table:
            kept, duplicates = batch
            columns = [kept[field.name] if field.name in names else pa.nulls(len(kept), field.type) for field in SCHEMA]
            if len(kept):
                file.write_table(pa.table(columns, SCHEMA.names).cast(SCHEMA))
            return duplicates

        if not workspace.store("duplicates", sorted_rows(), write):
            workspace.connection.execute('CREATE TABLE duplicates ("row" BIGINT)')
    return written


def _same_as_previous(before: pa.Table, rows: pa.Table, names: list[str]) -> np.ndarray:
    """[name, row]: whether the row equals the one before it in that column and all earlier ones."""
    previous = pa.concat_tables([before, rows])[:-1]
    same = [
        pc.coalesce(pc.equal(rows[name], previous[name]), pc.and_(rows[name].is_null(), previous[name].is_null()))
        for name in names
    ]
    return np.array(list(accumulate((column.to_numpy() for column in same), np.logical_and)))
