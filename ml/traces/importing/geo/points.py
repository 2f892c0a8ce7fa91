"""A column of geometry as two columns of coordinates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import shapely

from ml.traces.importing.geo.projections import WGS84
from ml.traces.importing.names import usual_role
from ml.traces.importing.table import Batch, Table, with_faults

NOT_A_POINT = "The geometry is not a point"
UNREADABLE = "The geometry cannot be read"
PLAIN_POINT = np.dtype([("order", "u1"), ("kind", "<u4"), ("x", "<f8"), ("y", "<f8")])


def as_points(layer: Table) -> Table:
    """The geometry is what a map shows, so attributes with the names of coordinates make way for it."""
    attributes = [
        f"{name} attribute" if usual_role(name) in ("longitude", "latitude", "point") else name
        for name in layer.column_names[:-1]
    ]
    geometry = len(attributes)

    def read(positions: list[int]) -> Iterator[Batch]:
        stored = sorted({min(position, geometry) for position in positions})
        for batch in layer.read(stored):
            cells = dict(zip(stored, batch.cells, strict=True))
            if geometry in cells:
                batch, cells[geometry], cells[geometry + 1] = _coordinates(batch, cells[geometry])
            yield replace(batch, cells=[cells[position] for position in positions])

    axes = ["longitude", "latitude"] if layer.crs == WGS84 else ["x", "y"]
    return replace(layer, column_names=attributes + axes, read=read, crs=None if layer.crs == WGS84 else layer.crs)


def _coordinates(batch: Batch, wkb: pa.Array) -> tuple[Batch, pa.Array, pa.Array]:
    if (points := _plain_points(wkb)) is not None:
        x, y = points["x"], points["y"]
    else:
        shapes = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="ignore")
        is_given = wkb.is_valid().to_numpy(zero_copy_only=False)
        batch = with_faults(batch, is_given & shapely.is_missing(shapes), UNREADABLE)
        is_point = (shapely.get_dimensions(shapes) == 0) & (shapely.get_num_coordinates(shapes) <= 1)
        batch = with_faults(batch, is_given & ~is_point, NOT_A_POINT)
        x, y = shapely.bounds(np.where(is_point, shapes, None)).T[:2]
    return batch, pa.array(x, from_pandas=True), pa.array(y, from_pandas=True)


def _plain_points(wkb: pa.Array) -> np.ndarray | None:
    """The usual column, read in place: making a shape of each point would take most of an import's time."""
    if wkb.null_count or not len(wkb):
        return None
    try:
        fixed = wkb.cast(pa.binary(PLAIN_POINT.itemsize))
    except pa.ArrowInvalid:
        return None
    points = np.frombuffer(fixed.buffers()[1], PLAIN_POINT, len(fixed), fixed.offset * PLAIN_POINT.itemsize)
    return points if ((points["order"] == 1) & (points["kind"] == 1)).all() else None
