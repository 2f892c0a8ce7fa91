"""Cells and time slots, as in YJMob, placed on the map and the calendar."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyproj

from ml.contract import InputError
from ml.traces.reading.file_settings import FileSettings
from ml.traces.reading.layouts import Grid, layout_of
from ml.traces.reading.names import plain
from ml.traces.reading.table import Batch, Reader, Table, with_faults

NEEDED = ("grid_longitude", "grid_latitude", "first_date")
COLUMNS = ["user_id", "local_time", "longitude", "latitude"]
MINUTES_A_DAY = 24 * 60
MASKED = "The cell is masked: its place was withheld"
OFF_THE_GRID = "The day, slot or cell is not a whole number within the grid"


def with_grid_placed(table: Table, settings: FileSettings) -> Table:
    """The table as it is, unless its columns are those of a known grid."""
    layout, missing = layout_of(table.column_names), [name for name in NEEDED if getattr(settings, name) is None]
    grid, header = layout.grid, layout.header
    if not grid or (len(missing) == len(NEEDED) and getattr(settings, "time_column", None) in header):
        return table
    if missing:
        raise InputError(
            f"The columns {', '.join(header)} are those of {layout.name}'s grid, which has no place or dates of "
            f"its own. Give it some with {', '.join(map(settings.mention, missing))}."
        )
    stored = list(map([*map(plain, table.column_names)].index, header))

    def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
        for batch in reader(stored):
            batch = _place(batch, grid, settings)
            yield replace(batch, cells=[batch.cells[position] for position in positions])

    table.notes.append(
        f"{layout.name}'s grid was placed with {grid.cell_metres} m cells, {header[3]} to the east and "
        f"{header[4]} to the north, and day 0 on {settings.first_date}. Records lie at the centre of their cell "
        f"and the start of their {grid.slot_minutes} minutes. Distances hold, but places and dates are nominal."
    )
    return table.derive(COLUMNS, read)


def _place(batch: Batch, grid: Grid, settings: FileSettings) -> Batch:
    person, *numbers = batch.cells
    day, slot, east, north = map(_whole_numbers, numbers)
    is_masked = (east == grid.masked) | (north == grid.masked)
    is_placed = (np.minimum(east, north) >= 0) & (np.maximum(east, north) < grid.masked)
    is_timed = (np.minimum(day, slot) >= 0) & (slot * grid.slot_minutes < MINUTES_A_DAY)
    batch = replace(batch, faults=with_faults(batch, is_masked, MASKED))
    faults = with_faults(batch, ~(is_placed & is_timed), OFF_THE_GRID)

    minutes = (day * MINUTES_A_DAY + slot * grid.slot_minutes).astype("timedelta64[m]")
    times = pa.array(np.datetime64(settings.first_date, "s") + minutes, mask=~is_timed)
    cells, cell_of_row = np.unique(np.where(is_placed, east * grid.masked + north, 0), return_inverse=True)
    plane = pyproj.Proj(proj="aeqd", ellps="WGS84", lon_0=settings.grid_longitude, lat_0=settings.grid_latitude)
    x, y = [(steps - grid.first_cell) * grid.cell_metres for steps in np.divmod(cells, grid.masked)]
    degrees = [pa.array(np.round(axis, 7)[cell_of_row], mask=~is_placed) for axis in plane(x, y, inverse=True)]
    return replace(batch, cells=[person, times, *degrees], faults=faults)


def _whole_numbers(cells: pa.Array) -> np.ndarray:
    """-1 for anything else."""
    text = cells.cast(pa.string())
    whole = pc.if_else(pc.match_substring_regex(text, r"^[0-9]{1,5}(\.0+)?$"), text, None)
    return whole.cast(pa.float64()).fill_null(-1).to_numpy().astype(np.int64)
