"""The Porto taxis' trips, which take one row each, with a row for each of their fixes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.importing.cells import as_text
from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.names import plain
from ml.traces.importing.table import Batch, Reader, Table

FIX_SECONDS = 15


def split_trips(table: Table, settings: FileSettings) -> Table:
    """A fix keeps the line of its trip."""
    names = table.column_names
    start, polyline = map([*map(plain, names)].index, ("timestamp", "polyline"))
    kept = [position for position in range(len(names)) if position != polyline]

    def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
        for batch in reader(list(range(len(names)))):
            starts, lines = (as_text(batch.cells[at], names[at]) for at in (start, polyline))
            fixes = pc.split_pattern(pc.ascii_trim(pc.replace_substring(lines.fill_null(""), " ", ""), "[]"), "],[")
            trips = pc.list_parent_indices(fixes).to_numpy()
            cells = [batch.cells[position].take(trips) for position in kept]
            counts = pc.if_else(pc.match_substring_regex(starts, r"^\d{9,10}$"), starts, None).cast(pa.int64())
            elapsed = (np.arange(len(trips)) - fixes.offsets.to_numpy()[trips]) * FIX_SECONDS
            cells[kept.index(start)] = pc.add(counts.take(trips), elapsed)
            cells += pc.extract_regex(fixes.values, "^(?P<x>[^,]+),(?P<y>.+)").flatten()
            wanted = [cells[position] for position in positions]
            yield replace(batch, lines=batch.lines.take(trips), cells=wanted, faults=batch.faults.take(trips))

    table.notes.append(f"A line is a trip, with a fix every {FIX_SECONDS} seconds.")
    return table.derive([*(names[position] for position in kept), "longitude", "latitude"], read)
