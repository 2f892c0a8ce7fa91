"""Files with geometry: as points for traces, or as whole layers for a zone set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from ml.contract import InputError
from ml.traces.export_format import WKB_POINT_DTYPE
from ml.traces.importing.crs import WGS84
from ml.traces.importing.limits import ImportLimits
from ml.traces.importing.parameters import FileSettings
from ml.traces.importing.readers.gdal import SIDE_SUFFIXES, open_geopackage, open_shapefile
from ml.traces.importing.readers.json_objects import open_geojson
from ml.traces.importing.readers.parquet import PARQUET, open_parquet, with_geometry
from ml.traces.importing.readers.upload import Member, UploadListing, list_members, prefix_errors
from ml.traces.importing.roles import role_by_alias
from ml.traces.importing.table import RowBatch, SourceTable, with_errors

FEATURE_COLLECTION = re.compile(
    rb"""(\xef\xbb\xbf)?\s*\{.*
    ("FeatureCollection" | "features"\s*:\s*\[\s*\{\s*"(type"\s*:\s*"Feature|geometry|properties|id|bbox)")""",
    re.DOTALL | re.VERBOSE,
)
VECTOR_SUFFIXES = (".shp", ".gpkg", ".geojson", ".geoparquet")

NOT_A_POINT = "The geometry is not a point"
BAD_GEOMETRY = "The geometry cannot be read"


@dataclass(frozen=True)
class VectorLayer:
    file_name: str
    attributes: pa.Table  # typed as the file stores them; from GeoJSON, all text
    geometries: np.ndarray  # of shapely; None where a feature has none, or one that cannot be read
    crs: str | None  # as declared, with x or longitude first whatever it says of axes
    notes: list[str]


@dataclass(frozen=True)
class VectorUpload:
    layers: list[VectorLayer]  # one for each file with geometry; never empty
    skipped: dict[str, str]


def read_vectors(path: Path, settings: FileSettings, limits: ImportLimits, scratch: Path) -> VectorUpload:
    """Read all the geometry of an upload into memory, for a zone set."""
    upload = list_members(path, limits)
    layers, skipped = [], dict(upload.skipped)
    for member, side_files in with_side_files(upload):
        with prefix_errors(member.name, len(upload.members) > 1):
            start = member.start()
            table = with_geometry(*open_parquet(member, scratch)) if start.startswith(PARQUET) else None
            if table := table or open_layer(member, start, side_files, settings, scratch):
                layers.append(_read_layer(member, table))
            elif member.suffix in VECTOR_SUFFIXES:
                raise InputError(f"The file does not hold what a {member.suffix} file should. Export it again.")
            else:
                skipped[member.name] = "It holds no geometry"
    if not layers:
        raise InputError("The upload holds no geometry. Give a zipped shapefile, GeoJSON, a GeoPackage or GeoParquet.")
    return VectorUpload(layers, skipped)


def with_side_files(upload: UploadListing) -> list[tuple[Member, dict[str, Member]]]:
    """Pair each member with its side files, by suffix. Only a shapefile has any."""

    def stem(member: Member) -> str:
        return str(member.name_without_gz).lower().removesuffix(member.suffix)

    side_files_by_stem: dict[str, dict[str, Member]] = {
        stem(member): {} for member in upload.members if member.suffix == ".shp"
    }
    others = []
    for member in upload.members:
        if member.suffix == ".gpkg-wal" and member.size:
            raise InputError(f"'{member.name}' holds edits that its GeoPackage lacks. Close it in QGIS first.")
        if member.suffix in SIDE_SUFFIXES and stem(member) in side_files_by_stem:
            side_files_by_stem[stem(member)][member.suffix] = member
        else:
            others.append(member)
    return [(member, side_files_by_stem[stem(member)] if member.suffix == ".shp" else {}) for member in others]


def open_layer(
    member: Member, start: bytes, side_files: dict[str, Member], settings: FileSettings, scratch: Path
) -> SourceTable | None:
    """A table whose last column is the geometry in WKB, or None for Parquet and files of other kinds."""
    if start.startswith(b"SQLite format 3\0"):
        return open_geopackage(member, settings, scratch)
    if start.startswith(b"\0\0\x27\x0a") and member.suffix != ".shx":
        return open_shapefile(member, side_files, settings, scratch)
    if FEATURE_COLLECTION.match(start):
        return open_geojson(member)
    return None


def _read_layer(member: Member, table: SourceTable) -> VectorLayer:
    batches = list(table.read(list(range(len(table.column_names)))))
    if not batches:
        raise InputError("The file has no features. Export it again.")
    *attributes, wkb = (pa.chunked_array(chunks) for chunks in zip(*(batch.cells for batch in batches), strict=True))
    geometries = shapely.from_wkb(wkb.to_numpy(), on_invalid="fix")
    return VectorLayer(member.name, pa.table(attributes, table.column_names[:-1]), geometries, table.crs, table.notes)


def as_points(layer: SourceTable) -> SourceTable:
    """Replace the geometry by two columns of coordinates. Attributes with the names of coordinates are renamed."""
    attributes = [
        f"{name} attribute" if role_by_alias(name) in ("longitude", "latitude", "point") else name
        for name in layer.column_names[:-1]
    ]
    geometry = len(attributes)

    def read(positions: list[int]) -> Iterator[RowBatch]:
        stored = sorted({min(position, geometry) for position in positions})
        for batch in layer.read(stored):
            cells = dict(zip(stored, batch.cells, strict=True))
            if geometry in cells:
                batch, cells[geometry], cells[geometry + 1] = _coordinates(batch, cells[geometry])
            yield replace(batch, cells=[cells[position] for position in positions])

    axes = ["longitude", "latitude"] if layer.crs == WGS84 else ["x", "y"]
    return replace(layer, column_names=attributes + axes, read=read, crs=None if layer.crs == WGS84 else layer.crs)


def _coordinates(batch: RowBatch, wkb: pa.Array) -> tuple[RowBatch, pa.Array, pa.Array]:
    if (points := _plain_points(wkb)) is not None:
        x, y = points["x"], points["y"]
    else:
        shapes = shapely.from_wkb(wkb.to_numpy(zero_copy_only=False), on_invalid="ignore")
        is_given = wkb.is_valid().to_numpy(zero_copy_only=False)
        batch = with_errors(batch, is_given & shapely.is_missing(shapes), BAD_GEOMETRY)
        is_point = (shapely.get_dimensions(shapes) == 0) & (shapely.get_num_coordinates(shapes) <= 1)
        batch = with_errors(batch, is_given & ~is_point, NOT_A_POINT)
        x, y = shapely.bounds(np.where(is_point, shapes, None)).T[:2]
    return batch, pa.array(x, from_pandas=True), pa.array(y, from_pandas=True)


def _plain_points(wkb: pa.Array) -> np.ndarray | None:
    """A zero-copy fast path for 2D points, or None. Making shapely objects would take most of an import's time."""
    if wkb.null_count or not len(wkb):
        return None
    try:
        fixed = wkb.cast(pa.binary(WKB_POINT_DTYPE.itemsize))
    except pa.ArrowInvalid:
        return None
    points = np.frombuffer(fixed.buffers()[1], WKB_POINT_DTYPE, len(fixed), fixed.offset * WKB_POINT_DTYPE.itemsize)
    return points if ((points["order"] == 1) & (points["kind"] == 1)).all() else None
