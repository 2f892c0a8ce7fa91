"""GeoJSON, as a stream. GDAL would read a whole file before its first feature, and fetch a linked projection."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import ijson

from ml.contract import InputError
from ml.traces.importing.geo.projections import WGS84, declared_crs
from ml.traces.importing.json_lists import read_blocks
from ml.traces.importing.members import Member
from ml.traces.importing.objects import Objects, open_objects
from ml.traces.importing.table import Table


def open_geojson(member: Member) -> Table:
    declared: list[Any] = ijson.sendable_list()
    with closing(read_blocks(member, ["features.item"], declared)) as blocks:
        next(blocks, None)
    crs = _crs(declared)

    def features() -> Iterator[Objects]:
        yield from read_blocks(member, ["features.item"], declared := ijson.sendable_list())
        if _crs(declared) != crs:
            raise InputError("The file names its projection after its features. Export it again, as QGIS writes it.")

    return open_objects(member, features, crs)


def _crs(declared: list[Any]) -> str:
    """The standard has only WGS 84, but its first version let a file name another projection."""
    match declared:
        case [] | [None]:
            return WGS84
        case [{"properties": {"name": str(name)}}] if re.fullmatch(r"(?i)(urn:ogc:def:crs:)?\w+:[\d.]*:?\w+", name):
            return declared_crs(name)
        case [{"type": "EPSG", "properties": {"code": int(code)}}]:
            return declared_crs(f"EPSG:{code}")
    raise InputError(
        "The file's projection is a link, which is not followed, or has no code. Export it again in WGS 84 (EPSG:4326)."
    )
