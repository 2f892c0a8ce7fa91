"""A zone set in PostGIS."""

import json
from pathlib import Path
from typing import Any

from django.contrib.gis.geos import GEOSGeometry, MultiPolygon
from django.db import connection

from apps.accounts.models import Project
from apps.catalog.models import Zone, ZoneSet
from ml.traces.zones import Zones, antimeridian

BATCH_ZONES = 2000


def publish_zones(project: Project, name: str, source: Path, **kept_files: Any) -> ZoneSet:
    zones = Zones.read(source)
    attributes, shapes = zones.attributes, zones.shapes(zones.ids)
    numbers = attributes.select_dtypes("number").dropna(axis="columns", how="all")
    zone_set = ZoneSet.create_named(
        project,
        name,
        **kept_files,
        origin=zones.origin,
        size=len(shapes),
        bounds=antimeridian.bounds(shapes.to_numpy()),
        ranges={column: [float(values.min()), float(values.max())] for column, values in numbers.items()},
    )
    for start in range(0, len(shapes), BATCH_ZONES):
        batch = slice(start, start + BATCH_ZONES)
        values = json.loads(attributes.iloc[batch].to_json(orient="index", double_precision=15))
        Zone.objects.bulk_create(
            Zone(zone_set=zone_set, code=code, attributes=values.get(code, {}), shape=_multipolygon(wkb))
            for code, wkb in shapes.iloc[batch].to_wkb().items()
        )
    with connection.cursor() as cursor:
        cursor.execute("SELECT sum(pg_column_size(z.*)) FROM catalog_zone z WHERE zone_set_id = %s", [zone_set.pk])
        zone_set.stored_bytes += cursor.fetchone()[0]
    zone_set.save()
    return zone_set


def _multipolygon(wkb: bytes) -> MultiPolygon:
    shape = GEOSGeometry(memoryview(wkb), srid=4326)
    return shape if isinstance(shape, MultiPolygon) else MultiPolygon(shape)
