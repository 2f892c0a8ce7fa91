"""An upload's geometry with its attributes: GeoJSON, GeoPackage, shapefile and GeoParquet."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from ml.contract import InputError
from ml.traces.importing.file_settings import FileSettings
from ml.traces.importing.geo.geojson import open_geojson
from ml.traces.importing.geo.geoparquet import with_geometry
from ml.traces.importing.limits import Limits
from ml.traces.importing.listing import Upload, list_members
from ml.traces.importing.members import Member, blaming
from ml.traces.importing.parquet import PARQUET, open_parquet
from ml.traces.importing.readers.gdal import SIDE_SUFFIXES, open_geopackage, open_shapefile
from ml.traces.importing.table import Table

FEATURE_COLLECTION = re.compile(
    rb"""(\xef\xbb\xbf)?\s*\{.*
    ("FeatureCollection" | "features"\s*:\s*\[\s*\{\s*"(type"\s*:\s*"Feature|geometry|properties|id|bbox)")""",
    re.DOTALL | re.VERBOSE,
)
VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson", ".geoparquet")


@dataclass(frozen=True)
class Layer:
    file_name: str
    attributes: pa.Table  # typed as the file stores them; from GeoJSON, all text
    geometries: np.ndarray  # of shapely; None where a feature has none, or one that cannot be read
    crs: str | None  # as declared, with x or longitude first whatever it says of axes
    notes: list[str]


@dataclass(frozen=True)
class Vectors:
    layers: list[Layer]  # one for each file with geometry; never empty
    passed_over: dict[str, str]


def read_vectors(path: Path, settings: FileSettings, limits: Limits, scratch: Path) -> Vectors:
    upload = list_members(path, limits)
    layers, passed_over = [], dict(upload.passed_over)
    for member, side_files in with_side_files(upload):
        with blaming(member.name, len(upload.members) > 1):
            start = member.start()
            table = with_geometry(*open_parquet(member, scratch)) if start.startswith(PARQUET) else None
            if table := table or open_layer(member, start, side_files, settings, scratch):
                layers.append(_read_whole(member, table))
            elif member.suffix in VECTOR_SUFFIXES:
                raise InputError(f"The file does not hold what a {member.suffix} file should. Export it again.")
            else:
                passed_over[member.name] = "It holds no geometry"
    if not layers:
        raise InputError("The upload holds no geometry. Give a zipped shapefile, GeoJSON, a GeoPackage or GeoParquet.")
    return Vectors(layers, passed_over)


def with_side_files(upload: Upload) -> list[tuple[Member, dict[str, Member]]]:
    """The members, with those that belong to a shapefile beside it, by suffix."""

    def stem(member: Member) -> str:
        return str(member.plain_name).lower().removesuffix(member.suffix)

    sides: dict[str, dict[str, Member]] = {stem(member): {} for member in upload.members if member.suffix == ".shp"}
    others = []
    for member in upload.members:
        if member.suffix == ".gpkg-wal" and member.size:
            raise InputError(f"'{member.name}' holds edits that its GeoPackage lacks. Close it in QGIS first.")
        if member.suffix in SIDE_SUFFIXES and stem(member) in sides:
            sides[stem(member)][member.suffix] = member
        else:
            others.append(member)
    return [(member, sides[stem(member)] if member.suffix == ".shp" else {}) for member in others]


def open_layer(
    member: Member, start: bytes, side_files: dict[str, Member], settings: FileSettings, scratch: Path
) -> Table | None:
    """A table whose last column is the geometry in WKB, or None for Parquet and files of other kinds."""
    if start.startswith(b"SQLite format 3\0"):
        return open_geopackage(member, settings, scratch)
    if start.startswith(b"\0\0\x27\x0a") and member.suffix != ".shx":
        return open_shapefile(member, side_files, settings, scratch)
    if FEATURE_COLLECTION.match(start):
        return open_geojson(member)
    return None


def _read_whole(member: Member, table: Table) -> Layer:
    batches = list(table.read(list(range(len(table.column_names)))))
    if not batches:
        raise InputError("The file has no features. Export it again.")
    *attributes, wkb = (pa.chunked_array(chunks) for chunks in zip(*(batch.cells for batch in batches), strict=True))
    geometries = shapely.from_wkb(wkb.to_numpy(), on_invalid="fix")
    return Layer(member.name, pa.table(attributes, table.column_names[:-1]), geometries, table.crs, table.notes)
