"""YJMob's cells and time slots, placed on the map and the calendar."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyproj

from ml.contract import InputError
from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.names import plain
from ml.traces.importing.table import Batch, Reader, Table, with_faults

HEADER = ("uid", "d", "t", "x", "y")  # the person, the day from 0, its slot from 0, the cell east and north from 1
CELL_METRES, SLOT_MINUTES, MINUTES_A_DAY = 500, 30, 24 * 60
MASK = 999  # in place of a cell
NEEDED = ("grid_longitude", "grid_latitude", "first_date")
OFF_THE_GRID = "The day, slot or cell is not a whole number within the grid"


def place_grid(table: Table, settings: FileSettings) -> Table:
    missing = [name for name in NEEDED if getattr(settings, name) is None]
    if len(missing) == len(NEEDED) and getattr(settings, "time_column", None) in HEADER:  # only the names are alike
        return table
    if missing:
        raise InputError(
            f"The columns {', '.join(HEADER)} are those of YJMob's grid, which has no place or dates of "
            f"its own. Give it some with {', '.join(map(settings.mention, missing))}."
        )
    stored = list(map([*map(plain, table.column_names)].index, HEADER))

    def read(reader: Reader, positions: list[int]) -> Iterator[Batch]:
        for batch in reader(stored):
            batch = _place(batch, settings)
            yield replace(batch, cells=[batch.cells[position] for position in positions])

    table.notes.append(
        f"The grid was placed with {CELL_METRES} m cells, x to the east and y to the north, and day 0 on "
        f"{settings.first_date}. Records lie at the centre of their cell and the start of their {SLOT_MINUTES} "
        "minutes. Distances hold, but places and dates are nominal."
    )
    return table.derive(["user_id", "local_time", "longitude", "latitude"], read)


def _place(batch: Batch, settings: FileSettings) -> Batch:
    person, *numbers = batch.cells
    day, slot, east, north = map(_whole_numbers, numbers)
    is_placed = (np.minimum(east, north) >= 0) & (np.maximum(east, north) < MASK)
    is_timed = (np.minimum(day, slot) >= 0) & (slot * SLOT_MINUTES < MINUTES_A_DAY)
    batch = with_faults(batch, (east == MASK) | (north == MASK), "The cell is masked: its place was withheld")
    batch = with_faults(batch, ~(is_placed & is_timed), OFF_THE_GRID)

    minutes = (day * MINUTES_A_DAY + slot * SLOT_MINUTES).astype("timedelta64[m]")
    times = pa.array(np.datetime64(settings.first_date, "s") + minutes, mask=~is_timed)
    cells, cell_of_row = np.unique(np.where(is_placed, east * MASK + north, 0), return_inverse=True)
    plane = pyproj.Proj(proj="aeqd", ellps="WGS84", lon_0=settings.grid_longitude, lat_0=settings.grid_latitude)
    x, y = [(steps - 1) * CELL_METRES for steps in np.divmod(cells, MASK)]
    degrees = [pa.array(np.round(axis, 7)[cell_of_row], mask=~is_placed) for axis in plane(x, y, inverse=True)]
    return replace(batch, cells=[person, times, *degrees])


def _whole_numbers(cells: pa.Array) -> np.ndarray:
    """-1 for anything else."""
    text = cells.cast(pa.string())
    whole = pc.if_else(pc.match_substring_regex(text, r"^[0-9]{1,5}(\.0+)?$"), text, None)
    return whole.cast(pa.float64()).fill_null(-1).to_numpy().astype(np.int64)
