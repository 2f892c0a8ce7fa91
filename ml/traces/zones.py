"""Zones: one interface to a zone set's polygons and to H3 cells. Ids are text, and angles are degrees (WGS 84)."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import h3
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from ml.contract import InputError
from ml.traces.geometry import h3_cells
from ml.traces.polygons import join_across_antimeridian, split_at_antimeridian, unwrap_polygon
from ml.traces.records import Origin

ZONES_FILE = "zones.parquet"
ZONES_DESCRIPTION_FILE = "zones.json"
FORMAT = 1

RELATIVE_TOLERANCE = 0.01  # of a zone's width, so that gaps between neighbours show only when one zone fills the map
MAX_TOLERANCE = 0.002  # degrees; a huge zone may border small ones
DECIMALS = 5  # about a metre


class Zones(ABC):
    @staticmethod
    def read(folder: Path) -> "Polygons":
        description = json.loads((folder / ZONES_DESCRIPTION_FILE).read_text())
        if description["format"] != FORMAT:
            raise InputError("This zone set was stored by another version of mobilityweb. Import it again.")
        return Polygons(gpd.read_parquet(folder / ZONES_FILE), description["origin"], description["labels"])

    @abstractmethod
    def locate(self, longitudes: ArrayLike, latitudes: ArrayLike) -> pd.Categorical:
        """The id of the zone that each point falls in, or a missing value.

        The categories are sorted. For polygons they are all the zones, so ``codes`` agree between calls. For cells they
        are only those that occur.
        """

    @abstractmethod
    def shapes(self, ids: Iterable[str]) -> gpd.GeoSeries:
        """The outlines of these zones, by id, cut in two where they cross the antimeridian."""

    @abstractmethod
    def centres(self, ids: Iterable[str]) -> pd.DataFrame:
        """The ``longitude`` and ``latitude`` of a central point inside each of these zones, by id."""


@dataclass(frozen=True)
class Cells(Zones):
    resolution: int

    def locate(self, longitudes: ArrayLike, latitudes: ArrayLike) -> pd.Categorical:
        places = pd.DataFrame({"longitude": np.asarray(longitudes), "latitude": np.asarray(latitudes)})
        return pd.Categorical(h3_cells(places, self.resolution))

    def shapes(self, ids: Iterable[str]) -> gpd.GeoSeries:
        cells = list(ids)
        shapes = np.array([shapely.Polygon(np.fliplr(h3.cell_to_boundary(cell))) for cell in cells], object)
        west, _, east, _ = shapely.bounds(shapes).T
        for row in np.flatnonzero(east - west > 180):
            shapes[row] = split_at_antimeridian(unwrap_polygon(shapes[row]))
        return gpd.GeoSeries(shapes, index=cells, crs="EPSG:4326")

    def centres(self, ids: Iterable[str]) -> pd.DataFrame:
        cells = list(ids)
        centres = [h3.cell_to_latlng(cell)[::-1] for cell in cells]
        return pd.DataFrame(centres, index=cells, columns=["longitude", "latitude"], dtype=float)


@dataclass(frozen=True, eq=False)
class Polygons(Zones):
    """A zone set. A point on a border or in an overlap falls in the smallest zone. Ties go to the first id."""

    table: gpd.GeoDataFrame  # ``zone`` (the id), the attributes, and valid shapes
    origin: Origin = "observed"
    labels: dict[str, str] = field(default_factory=dict)  # descriptions of attributes with coded names

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.table.to_parquet(folder / ZONES_FILE, index=False)
        labels = {name: self.labels.get(name, "") for name in self.attributes}  # pages take their order from here
        description = {"format": FORMAT, "origin": self.origin, "labels": labels}
        (folder / ZONES_DESCRIPTION_FILE).write_text(json.dumps(description))

    @cached_property
    def _shapes(self) -> gpd.GeoSeries:
        return self.table.set_index("zone").geometry.sort_index()

    @property
    def ids(self) -> pd.Index:
        return self._shapes.index

    @property
    def attributes(self) -> pd.DataFrame:
        """The attribute table, indexed by id in the order of ``ids``."""
        return pd.DataFrame(self.table.drop(columns=self.table.geometry.name)).set_index("zone").sort_index()

    def shapes(self, ids: Iterable[str]) -> gpd.GeoSeries:
        return self._shapes.loc[list(ids)]

    def centres(self, ids: Iterable[str]) -> pd.DataFrame:
        chosen = self.shapes(ids)
        shapes = join_across_antimeridian(chosen.to_numpy())
        centroids = shapely.centroid(shapes)
        inside = np.where(shapely.contains(shapes, centroids), centroids, shapely.point_on_surface(shapes))
        x, y = shapely.get_coordinates(inside).T
        return pd.DataFrame({"longitude": np.where(x > 180, x - 360, x), "latitude": y}, index=chosen.index)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each single polygon and its zone's position in ``ids``, smallest zone first."""
        shapes = self._shapes.to_numpy()
        order = np.argsort(shapely.area(shapes).astype(np.float32), kind="stable")  # float32 ignores rounding errors
        parts, zone_codes = shapely.get_parts(shapes[order], return_index=True)
        shapely.prepare(parts)
        return parts, order[zone_codes]

    def locate(self, longitudes: ArrayLike, latitudes: ArrayLike) -> pd.Categorical:
        x, y = np.asarray(longitudes, float), np.asarray(latitudes, float)
        codes = self._zone_codes(np.where(x == 180, -180, x), y)
        other_side = np.flatnonzero((codes < 0) & (np.abs(x) == 180))
        codes[other_side] = self._zone_codes(np.full(len(other_side), 180.0), y[other_side])
        return pd.Categorical.from_codes(codes, self.ids)

    def _zone_codes(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        # Sorted by longitude, the points near a polygon are one slice, and no point need become a shapely object.
        parts, zone_codes = self._parts
        order = np.argsort(x)
        x, y, codes = x[order], y[order], np.full(len(x), -1, np.int32)
        west, south, east, north = shapely.bounds(parts).T
        starts, ends = np.searchsorted(x, west), np.searchsorted(x, east, side="right")
        for part in np.flatnonzero(ends > starts):
            strip = y[starts[part] : ends[part]]
            near = starts[part] + np.flatnonzero((strip >= south[part]) & (strip <= north[part]))
            near = near[codes[near] < 0]
            codes[near[shapely.intersects_xy(parts[part], x[near], y[near])]] = zone_codes[part]
        unsorted = np.empty_like(codes)
        unsorted[order] = codes
        return unsorted


def simplified_geojson(shapes: gpd.GeoSeries) -> str:
    """GeoJSON that is small enough to send to a page, for frontend/src/map/choropleth.ts.

    Each feature's ``id`` is its position, and its property ``zone`` is its index label.
    """
    original = shapes.to_numpy()
    simplified = shapely.simplify(
        original, np.minimum(RELATIVE_TOLERANCE * np.sqrt(shapely.area(original)), MAX_TOLERANCE)
    )
    geometries = shapely.to_geojson(shapely.transform(simplified, lambda points: points.round(DECIMALS)))
    features = ",".join(
        f'{{"type":"Feature","id":{position},"properties":{{"zone":{json.dumps(zone)}}},"geometry":{geometry}}}'
        for position, (zone, geometry) in enumerate(zip(shapes.index, geometries, strict=True))
    )
    return f'{{"type":"FeatureCollection","features":[{features}]}}'
