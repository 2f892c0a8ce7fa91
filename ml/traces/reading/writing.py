"""The good rows as a records file: sorted, and without duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.reading.plan import Plan
from ml.traces.reading.workspace import Workspace
from ml.traces.records import SCHEMA, records_writer


@dataclass
class Written:
    records: int = 0
    owners: int = 0  # people or, in an anonymous data set, trajectories
    owners_of_several: int = 0
    second_places: int = 0  # records that put their owner somewhere else at the instant of the one before
    duplicates_kept: int = 0


def write_records(workspace: Workspace, folder: Path, plan: Plan, progress: Callable[[int], None]) -> Written:
    """Also makes the view `duplicates`, of the rows that were left out."""
    # Every column is in the order, so that the file's own order leaves no trace and duplicates end up side by side.
    owner = "trajectory" if plan.is_anonymous else "person"
    extras = sorted([*plan.carried, "utc_offset"], key=SCHEMA.names.index)
    names = list(dict.fromkeys([owner, "instant", "longitude", "latitude", *extras]))
    query = f'SELECT {", ".join(names)}, "row" FROM judged WHERE reason IS NULL ORDER BY ALL'
    written = Written()

    def sorted_rows() -> Iterator[tuple[pa.Table, pa.Table]]:
        """The records and the duplicates of each batch."""
        last_two = None
        for batch in workspace.batches(query):
            rows = pa.Table.from_batches([batch])
            last_two = last_two or pa.Table.from_pylist([{}, {}], rows.schema)
            same = _same_as_previous(last_two, rows, names)
            # Whoever published a split counted these rows, and figures are only comparable on the same ones.
            is_dropped = same[-1] & (rows["split"].is_null().to_numpy() if "split" in names else True)
            kept = rows.filter(~is_dropped) if is_dropped.any() else rows

            seen = pa.concat_tables([last_two, kept])
            continues = _same_as_previous(last_two[:1], seen[1:], [owner])[0]
            written.records += len(kept)
            written.owners += int((~continues[1:]).sum())
            written.owners_of_several += int((continues[1:] & ~continues[:-1]).sum())
            written.second_places += int((same[1] & ~same[3]).sum())
            written.duplicates_kept += int((same[-1] & ~is_dropped).sum())
            last_two = seen[-2:]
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
    previous = pa.concat_tables([before[-1:], rows])[:-1]
    same = [
        pc.coalesce(pc.equal(rows[name], previous[name]), pc.and_(rows[name].is_null(), previous[name].is_null()))
        for name in names
    ]
    return np.array(list(accumulate((column.to_numpy() for column in same), np.logical_and)))
