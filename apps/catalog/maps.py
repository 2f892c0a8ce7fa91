"""The layers that the map element draws; frontend/src/map/layers.ts reads these."""

from typing import Any
from urllib.parse import quote

from django.db import connection
from django.http import QueryDict
from django.urls import reverse

from apps.accounts.models import Project
from apps.catalog import density
from apps.catalog.models import Asset, Dataset, ZoneSet
from apps.catalog.zones import AttributeSummary, zone_sets_in

FILLED_KEY = "include-filled"
FILLED_QUERY = f"{FILLED_KEY}=on"
ZONE_TILE = """
    SELECT ST_AsMVT(zones, 'zones') FROM (
        SELECT
            -- PostGIS spreads an object into properties. The tooltip shows them as they are.
            jsonb_strip_nulls(jsonb_build_object(
                'zone', code,
                'name', coalesce(attributes -> 'name', attributes -> 'NAME'),
                %(attribute)s::text, replace((attributes -> %(attribute)s::text)::text, 'null', '"missing"')::jsonb
            )) AS properties,
            -- The poles have no place on the map.
            ST_AsMVTGeom(ST_Transform(ST_ClipByBox2D(shape, ST_MakeEnvelope(-181, -86, 181, 86)), 3857), tile) AS geom
        FROM catalog_zone, ST_TileEnvelope(%(zoom)s, %(x)s, %(y)s) AS tile
        WHERE zone_set_id = %(zone_set)s AND shape && ST_Transform(tile, 4326)
    ) AS zones
"""


def zone_tile(zone_set: ZoneSet, zoom: int, x: int, y: int, *, attribute: str | None) -> bytes:
    """A tile holds one attribute at most, since a census table has hundreds."""
    shaded = attribute if attribute in zone_set.ranges else ""
    with connection.cursor() as cursor:
        cursor.execute(ZONE_TILE, {"zoom": zoom, "x": x, "y": y, "zone_set": zone_set.pk, "attribute": shaded})
        return bytes(cursor.fetchone()[0])


def includes_filled(dataset: Dataset, query: QueryDict) -> bool:
    """Whether the query asks for filled records, and the data set has some."""
    return bool(dataset.filled_records) and query.get(FILLED_KEY) == "on"


def dataset_map(dataset: Dataset, *, include_filled: bool = False) -> dict[str, Any]:
    if not dataset.bounds:
        return {}
    filled = dataset.filled_records if include_filled else 0
    download = reverse("density-download", args=[dataset.pk, 0]).replace("/0.csv", "/{z}.csv")
    layer = {
        "tiles": _tiles(dataset) + (f"&{FILLED_QUERY}" if filled else ""),
        "peaks": dataset.density_peaks_with_filled if filled else dataset.density_peaks,
        "records": dataset.records + filled,
        "cellBits": density.CELL_BITS,
        "download": download + (f"?{FILLED_QUERY}" if filled else ""),
    }
    return backdrop(dataset.project, dataset.bounds) | {"density": layer}


def zone_set_map(zone_set: ZoneSet, summary: AttributeSummary | None) -> dict[str, Any]:
    tiles = _tiles(zone_set) + (f"&attribute={quote(summary.attribute)}" if summary else "")
    shading = summary and {"attribute": summary.attribute, "classes": summary.classes(), "missing": summary.missing}
    return {"bounds": zone_set.bounds, "zones": {"tiles": tiles, "shading": shading}}


def backdrop(project: Project, bounds: list[float]) -> dict[str, Any]:
    """A map of this area, with the outlines of the project's newest zone set there."""
    zone_set = zone_sets_in(bounds).filter(project=project).first()
    return {"bounds": bounds, "zones": zone_set and outlines(zone_set)}


def outlines(zone_set: ZoneSet) -> dict[str, Any]:
    return {"tiles": _tiles(zone_set), "shading": None}


def _tiles(asset: Asset) -> str:
    address = reverse(f"{asset.type}-tile", args=[asset.pk, 0, 0, 0])
    return address.replace("/0/0/0.", "/{z}/{x}/{y}.") + version(asset)


def version(asset: Asset) -> str:
    """A cache-busting query string, so that no browser goes on showing an erased person."""
    return f"?v={asset.digest[:16]}"
