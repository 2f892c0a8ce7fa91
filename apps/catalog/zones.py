"""A zone set in PostGIS."""

import json
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd
import shapely
from django.contrib.gis.db.models.functions import AsGeoJSON, ForcePolygonCW, Reverse
from django.contrib.gis.geos import GEOSGeometry, MultiPolygon, Polygon
from django.core.files.storage import default_storage
from django.db import connection
from django.db.models import QuerySet

from apps.accounts.models import Project
from apps.catalog.models import Dataset, Zone, ZoneSet
from ml.traces.geometry import bulk_bounds, is_much_larger
from ml.traces.polygons import total_bounds
from ml.traces.zones import ZONES_DESCRIPTION_FILE, Zones

BATCH_ZONES = 2000
BULK_SHARE = 0.98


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
        bounds=_first_view(shapes.to_numpy()),
        ranges={column: [float(values.min()), float(values.max())] for column, values in numbers.items()},
    )
    for start in range(0, len(shapes), BATCH_ZONES):
        batch = slice(start, start + BATCH_ZONES)
        values = attributes.iloc[batch].astype(object).where(pd.notna, None).to_dict("index")
        Zone.objects.bulk_create(
            Zone(zone_set=zone_set, code=code, attributes=values[code], shape=_multipolygon(wkb))
            for code, wkb in shapes.iloc[batch].to_wkb().items()
        )
    with connection.cursor() as cursor:
        cursor.execute("SELECT sum(pg_column_size(z.*)) FROM catalog_zone z WHERE zone_set_id = %s", [zone_set.pk])
        zone_set.stored_bytes += cursor.fetchone()[0]
    zone_set.save()
    return zone_set


def _first_view(shapes: np.ndarray) -> list[float]:
    """A few zones of sea or desert, or a few overseas, would shrink the rest to a dot."""
    areas = shapely.area(shapes)
    shapes = shapes[areas <= np.quantile(areas, BULK_SHARE, method="higher")]
    whole, bulk = total_bounds(shapes), bulk_bounds(*shapely.get_coordinates(shapely.envelope(shapes)).T)
    return bulk if is_much_larger(whole, bulk) else whole


def _multipolygon(wkb: bytes) -> MultiPolygon:
    shape = GEOSGeometry(memoryview(wkb), srid=4326)
    return shape if isinstance(shape, MultiPolygon) else MultiPolygon(shape)


def zone_sets_in(bounds: list[float]) -> QuerySet[ZoneSet]:
    """Those with a zone that reaches this box, the newest first."""
    west, south, east, north = bounds
    box = Polygon.from_bbox((west, south, east, north))
    return ZoneSet.objects.filter(zones__shape__bboverlaps=box).order_by("-pk")


def zones_around(dataset: Dataset) -> ZoneSet | None:
    """The project's newest that reaches the bulk of the data."""
    return zone_sets_in(dataset.bounds).filter(project=dataset.project_id).first()


def as_geojson(zone_set: ZoneSet) -> IO[bytes]:
    """In a temporary file, since a country's zones would not fit in the web process."""
    names, file = labels(zone_set), TemporaryFile()  # noqa: SIM115  (the response closes it)
    file.write(b'{"type":"FeatureCollection","features":[')
    rows = zone_set.zones.order_by("code").values_list(
        "code", "attributes", AsGeoJSON(Reverse(ForcePolygonCW("shape")), precision=15)
    )
    for number, (code, attributes, shape) in enumerate(rows.iterator(BATCH_ZONES)):
        properties = json.dumps({"zone": code} | {name: attributes[name] for name in names})
        file.write(
            f'{"," if number else ""}\n{{"type":"Feature","properties":{properties},"geometry":{shape}}}'.encode()
        )
    file.write(b"\n]}")
    file.seek(0)
    return file


def labels(zone_set: ZoneSet) -> dict[str, str]:
    """Of every attribute, in their order, which PostgreSQL's JSON forgets."""
    with default_storage.open(f"{zone_set.folder}/{ZONES_DESCRIPTION_FILE}") as file:
        return json.load(file)["labels"]
