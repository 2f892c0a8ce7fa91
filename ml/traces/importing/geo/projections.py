"""The projection that a file declares. PROJ opens any grid or file that a definition names, so none may."""

import re

import pyproj

from ml.contract import InputError

WGS84 = "EPSG:4326"
NAMES_A_FILE = re.compile(
    r"PARAMETERFILE|GEOIDMODEL|PROJ4_GRIDS|PROJ-based|(?:grids|init|file|model)\s*=(?!@null\s)|\\u00[0-7]"
    r"|\"(?:geoid_models?|[^\"]*\bfile)\"",
    re.IGNORECASE,
)


def check_definition(definition: str) -> None:
    if NAMES_A_FILE.search(definition):
        raise InputError(
            "The file's projection refers to a grid or another file outside it. Export it again in WGS 84 (EPSG:4326)."
        )


def declared_crs(definition: str) -> str:
    """As an EPSG code where it is one, so that two files' projections can be compared."""
    check_definition(definition)
    try:
        crs = pyproj.CRS.from_user_input(definition)
    except pyproj.exceptions.CRSError:
        raise InputError("The file's projection cannot be read. Export it again in WGS 84 (EPSG:4326).") from None
    if crs.equals(WGS84, ignore_axis_order=True):
        return WGS84
    authority = crs.to_authority(min_confidence=100)
    return ":".join(authority) if authority else crs.to_wkt()
