"""Invented zones."""

import geopandas as gpd
import shapely

IDS = ["080310001001", "080310001002", "080310002001"]


def make_zones(ids=IDS, column="GEOID", **columns):
    shapes = [shapely.box(x, 39, x + 1, 40) for x in range(len(ids))]
    return gpd.GeoDataFrame({column: ids, **columns}, geometry=shapes, crs=4326)
