"""GeoParquet: Parquet whose metadata names a column of geometry."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from ml.contract import InputError
from ml.traces.importing.geo.projections import WGS84, declared_crs
from ml.traces.importing.table import Batch, Table

UNREADABLE = "The GeoParquet file does not describe its geometry in a way that can be read. Export it again."


def with_geometry(table: Table, metadata: pq.FileMetaData) -> Table | None:
    """The same table with its geometry last, or None for plain Parquet."""
    if b"geo" not in (metadata.metadata or {}):
        return None
    try:
        about = json.loads(metadata.metadata[b"geo"])
        name = about["primary_column"]
        if name not in table.column_names:  # the metadata outlived the column
            return None
        encoding, definition = about["columns"][name]["encoding"].lower(), about["columns"][name].get("crs", WGS84)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(UNREADABLE) from None
    if definition and not isinstance(definition, str):
        definition = json.dumps(definition, ensure_ascii=False)
    geometry = table.column_names.index(name)
    order = [*(position for position in range(len(table.column_names)) if position != geometry), geometry]

    def read(positions: list[int]) -> Iterator[Batch]:
        stored = [order[position] for position in positions]
        for batch in table.read(stored):
            columns = zip(stored, batch.cells, strict=True)
            yield replace(batch, cells=[_wkb(cells, encoding) if at == geometry else cells for at, cells in columns])

    names = [table.column_names[position] for position in order]
    return replace(table, column_names=names, read=read, crs=declared_crs(definition) if definition else None)


def _wkb(cells: pa.Array, encoding: str) -> pa.Array:
    try:
        if encoding == "wkb":
            return cells.cast(pa.binary())
        import geopandas  # slow to import, and few files need it

        field = pa.field("geometry", cells.type, metadata={"ARROW:extension:name": f"geoarrow.{encoding}"})
        shapes = geopandas.GeoDataFrame.from_arrow(pa.table([cells], pa.schema([field]))).geometry
        return pa.array(shapes.to_wkb().to_numpy(), pa.binary(), from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, AttributeError, LookupError):
        raise InputError(UNREADABLE) from None
