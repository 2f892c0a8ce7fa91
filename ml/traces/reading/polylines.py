"""Trips that take one row each, as those of the Porto taxis do, with a row for each of their fixes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ml.traces.reading.cells import as_text
from ml.traces.reading.layouts import layout_of
from ml.traces.reading.names import plain
from ml.traces.reading.table import Batch, Reader, Table, with_faults

HAS_GAPS = "The trip is marked as lacking fixes, so the times of the others are unknown"


def with_polylines_split(table: Table) -> Table:
    """The table as it is, unless its layout has a trip a row. A fix keeps the line of its trip."""
    layout = layout_of(table.column_names)
    if not (seconds := layout.fix_seconds):
        return table
    names = table.column_names
    start, polyline, gaps = map([*map(plain, names)].index, layout.header)
    kept = [position for position in range(len(names)) if position != polyline]

    def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
        for batch in reader(list(range(len(names)))):
            starts, lines, flags = (as_text(batch.cells[at], names[at]) for at in (start, polyline, gaps))
            fixes = pc.split_pattern(pc.ascii_trim(pc.replace_substring(lines.fill_null(""), " ", ""), "[]"), "],[")
            trips = pc.list_parent_indices(fixes).to_numpy()
            cells = [batch.cells[position].take(trips) for position in kept]
            counts = pc.if_else(pc.match_substring_regex(starts, r"^\d{9,10}$"), starts, None).cast(pa.int64())
            elapsed = (np.arange(len(trips)) - fixes.offsets.to_numpy()[trips]) * seconds
            cells[kept.index(start)] = pc.add(counts.take(trips), elapsed)
            cells += pc.extract_regex(fixes.values, "^(?P<x>[^,]+),(?P<y>.+)").flatten()
            faults = with_faults(batch, pc.equal(pc.utf8_lower(flags), "true"), HAS_GAPS).take(trips)
            yield replace(batch, lines=batch.lines.take(trips), cells=[cells[at] for at in positions], faults=faults)

    table.notes.append(f"The layout is that of {layout.name}: a trip a line, with a fix every {seconds} seconds.")
    return table.derive([*(names[position] for position in kept), "longitude", "latitude"], read)
