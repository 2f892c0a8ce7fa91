"""Counts of records in the squares of the map, at every zoom, so that no tile ever holds raw points."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from apps.catalog.bulk import BATCH_ROWS
from apps.catalog.models import Dataset
from apps.catalog.tables import Table

MAX_ZOOM = 14
CELL_BITS = 7  # a tile is 2^7 cells across
EXTENT_BITS = 12  # and 2^12 units, in which a cell's place is drawn
MERCATOR_LIMIT = 85.05

# A cell lies at the mean of its records: in degrees, and `across` and `down` its tile.
CELLS = Table(
    "cell",
    "tile bigint, records bigint, longitude float8, latitude float8, across smallint, down smallint",
    "(tile)",
)
SCHEMA = pa.schema(
    dict.fromkeys(["tile", "records"], pa.int64())
    | dict.fromkeys(["longitude", "latitude"], pa.float64())
    | dict.fromkeys(["across", "down"], pa.int16())
)

# DuckDB counts the cells. `east` and `south` are shares of the world's map.
MERCATOR = f"""
    CREATE MACRO east(longitude) AS least((longitude + 180) / 360, 1 - 1e-12);
    CREATE MACRO south(latitude) AS
        (1 - asinh(tan(radians(least(greatest(latitude, -{MERCATOR_LIMIT}), {MERCATOR_LIMIT})))) / pi()) / 2
"""
FINEST_CELLS = f"""
    CREATE TABLE cells_{MAX_ZOOM} AS
    SELECT floor(east(longitude) * {1 << MAX_ZOOM + CELL_BITS})::int AS x,
           floor(south(latitude) * {1 << MAX_ZOOM + CELL_BITS})::int AS y,
           count(*) AS records, avg(longitude) AS longitude, avg(latitude) AS latitude
    FROM records GROUP BY 1, 2
"""
COARSER_CELLS = """
    CREATE TABLE cells_{zoom} AS
    SELECT x >> 1 AS x, y >> 1 AS y, sum(records)::bigint AS records,
           weighted_avg(longitude, records) AS longitude, weighted_avg(latitude, records) AS latitude
    FROM cells_{finer} GROUP BY 1, 2
"""
STORED_CELLS = f"""
    SELECT {{first}} + ((x >> {CELL_BITS})::bigint << {MAX_ZOOM}) + (y >> {CELL_BITS}) AS tile,
           records, longitude, latitude,
           floor((east(longitude) * {{tiles}} - (x >> {CELL_BITS})) * {1 << EXTENT_BITS})::smallint AS across,
           floor((south(latitude) * {{tiles}} - (y >> {CELL_BITS})) * {1 << EXTENT_BITS})::smallint AS down
    FROM cells_{{zoom}} ORDER BY tile
"""
TILE = f"""
    SELECT ST_AsMVT(cells, 'density', {1 << EXTENT_BITS})
    FROM (SELECT records, ST_Point(across, down) AS geom FROM {{table}} WHERE tile = %s) AS cells
"""


def count(database: DuckDBPyConnection) -> list[int]:
    """Count the view `records` into cells, and return the fullest cell's count at each zoom."""
    database.execute(MERCATOR)
    database.execute(FINEST_CELLS)
    for zoom in reversed(range(MAX_ZOOM)):
        database.execute(COARSER_CELLS.format(zoom=zoom, finer=zoom + 1))
    peaks = (f"SELECT coalesce(max(records), 0) FROM cells_{zoom}" for zoom in range(MAX_ZOOM + 1))
    return [database.execute(query).fetchall()[0][0] for query in peaks]


def load(dataset: Dataset, database: DuckDBPyConnection) -> int:
    def batches() -> Iterator[pa.RecordBatch]:
        for zoom in range(MAX_ZOOM + 1):
            query = STORED_CELLS.format(zoom=zoom, first=_key(zoom, 0, 0), tiles=1 << zoom)
            yield from (batch.cast(SCHEMA) for batch in database.sql(query).to_arrow_reader(BATCH_ROWS))

    return CELLS.load(dataset, SCHEMA, batches())


def tile(dataset: Dataset, zoom: int, x: int, y: int) -> bytes:
    return bytes(CELLS.select(dataset, TILE, [_key(zoom, x, y)])[0][0])


def cells(dataset: Dataset, zoom: int) -> list[tuple[Any, ...]]:
    query = "SELECT longitude, latitude, records FROM {table} WHERE tile >= %s AND tile < %s"
    return CELLS.select(dataset, query, [_key(zoom, 0, 0), _key(zoom + 1, 0, 0)])


def _key(zoom: int, x: int, y: int) -> int:
    return (zoom << 2 * MAX_ZOOM) + (x << MAX_ZOOM) + y
