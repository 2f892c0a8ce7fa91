"""Counts of records in the squares of the map, at every zoom, so that no tile ever holds raw points."""

from django.db import connection

from apps.catalog.models import Dataset

MAX_ZOOM = 14
CELL_BITS = 7  # a tile is 2^7 cells across
MERCATOR_LIMIT = 85.05

FINEST_CELLS = """
    INSERT INTO catalog_densitycell (dataset_id, zoom, x, y, records, longitude, latitude)
    SELECT %(dataset)s, %(zoom)s,
           least(floor((ST_X(point) + 180) / 360 * %(across)s), %(across)s - 1)::int AS x,
           floor((1 - asinh(tan(radians(least(greatest(ST_Y(point), -%(limit)s), %(limit)s)))) / pi()) / 2
                 * %(across)s)::int AS y,
           count(*), avg(ST_X(point)), avg(ST_Y(point))
    FROM {table} GROUP BY x, y
"""
COARSER_CELLS = """
    INSERT INTO catalog_densitycell (dataset_id, zoom, x, y, records, longitude, latitude)
    SELECT dataset_id, %(zoom)s, x >> 1, y >> 1,
           sum(records), sum(longitude * records) / sum(records), sum(latitude * records) / sum(records)
    FROM catalog_densitycell WHERE dataset_id = %(dataset)s AND zoom = %(zoom)s + 1 GROUP BY dataset_id, x >> 1, y >> 1
"""
TILE = """
    SELECT ST_AsMVT(cells, 'density') FROM (
        SELECT records, ST_AsMVTGeom(
            ST_Transform(ST_Point(longitude, least(greatest(latitude, -%(limit)s), %(limit)s), 4326), 3857),
            ST_TileEnvelope(%(zoom)s, %(x)s, %(y)s)
        ) AS geom
        FROM catalog_densitycell
        WHERE dataset_id = %(dataset)s AND zoom = %(zoom)s
          AND x BETWEEN %(x)s * %(side)s AND (%(x)s + 1) * %(side)s - 1
          AND y BETWEEN %(y)s * %(side)s AND (%(y)s + 1) * %(side)s - 1
    ) AS cells
"""


def build(dataset: Dataset, table: str) -> list[int]:
    """Count the records of a table into cells, and return the fullest cell's count at each zoom."""
    values = {"dataset": dataset.pk, "zoom": MAX_ZOOM, "across": 1 << (MAX_ZOOM + CELL_BITS), "limit": MERCATOR_LIMIT}
    with connection.cursor() as cursor:
        cursor.execute(FINEST_CELLS.format(table=table), values)
        for zoom in reversed(range(MAX_ZOOM)):
            cursor.execute(COARSER_CELLS, values | {"zoom": zoom})
        cursor.execute(
            "SELECT max(records) FROM catalog_densitycell WHERE dataset_id = %s GROUP BY zoom ORDER BY zoom",
            [dataset.pk],
        )
        return [peak for (peak,) in cursor.fetchall()]


def tile(dataset: Dataset, zoom: int, x: int, y: int) -> bytes:
    values = {"dataset": dataset.pk, "zoom": zoom, "x": x, "y": y, "side": 1 << CELL_BITS, "limit": MERCATOR_LIMIT}
    with connection.cursor() as cursor:
        cursor.execute(TILE, values)
        return bytes(cursor.fetchone()[0])
