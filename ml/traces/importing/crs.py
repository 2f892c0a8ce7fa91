"""Coordinate reference systems: the one that a file declares, and the one that a setting gives."""

import re

import numpy as np
import pyproj

from ml.contract import InputError
from ml.traces.importing.parameters import mention

WGS84 = "EPSG:4326"
FILE_REFERENCE = re.compile(
    r"PARAMETERFILE|GEOIDMODEL|PROJ4_GRIDS|PROJ-based|(?:grids|init|file|model)\s*=(?!@null\s)|\\u00[0-7]"
    r"|\"(?:geoid_models?|[^\"]*\bfile)\"",
    re.IGNORECASE,
)

AREA_MARGIN = 10  # degrees; countries stretch one UTM zone well past its edges


def check_definition(definition: str) -> None:
    """Refuse a definition that names a grid or another file, since PROJ would open it."""
    if FILE_REFERENCE.search(definition):
        raise InputError(
            "The file's projection refers to a grid or another file outside it. Export it again in WGS 84 (EPSG:4326)."
        )


def declared_crs(definition: str) -> str:
    """Normalise a file's projection, to an EPSG code if possible, so that two files can be compared."""
    check_definition(definition)
    try:
        crs = pyproj.CRS.from_user_input(definition)
    except pyproj.exceptions.CRSError:
        raise InputError("The file's projection cannot be read. Export it again in WGS 84 (EPSG:4326).") from None
    if crs.equals(WGS84, ignore_axis_order=True):
        return WGS84
    authority = crs.to_authority(min_confidence=100)
    return ":".join(authority) if authority else crs.to_wkt()


def find_crs(code: str | None) -> pyproj.CRS | None:
    if not code:
        return None
    try:
        crs = pyproj.CRS.from_user_input(code)
        if crs.is_projected or crs.is_geographic:
            pyproj.Transformer.from_crs(crs, 4326)
            return crs
    except pyproj.exceptions.ProjError:
        pass
    raise InputError(f"'{code}' is not a map projection. Set {mention('crs')} to a code such as EPSG:32614.")


def in_area_of_use(longitude: np.ndarray, latitude: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width = east - west if east >= west else east - west + 360
    is_across = (longitude - west + AREA_MARGIN) % 360 <= width + 2 * AREA_MARGIN
    return is_across & (latitude >= south - AREA_MARGIN) & (latitude <= north + AREA_MARGIN)
