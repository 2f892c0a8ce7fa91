"""GeoPackages and shapefiles: the only uploads that GDAL opens.

GDAL follows the paths and URLs that it finds in names and contents. So it gets a checked file under a fixed name in an
empty folder, and runs without the drivers that fetch other data.
"""

import re
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyarrow as pa
import pyogrio

from ml.contract import InputError
from ml.traces.importing.crs import check_definition, declared_crs
from ml.traces.importing.parameters import FileSettings
from ml.traces.importing.readers.upload import Member
from ml.traces.importing.table import RowBatch, SourceTable, numbered_batch, quote_names

DRIVERS = {"GPKG", "ESRI Shapefile", "MEM"}
SIDE_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg")
PLAIN_SCHEMA = re.compile(
    r"""CREATE\s+(TABLE|(UNIQUE\s+)?INDEX|TRIGGER)\s.*
    |CREATE\s+VIRTUAL\s+TABLE\s+("[^"]+"|'[^']+'|\w+)\s+USING\s+rtree\s*\([\w\s,]*\)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
DAMAGED = "The file is damaged or cut short. Export or download it again."


def open_geopackage(member: Member, settings: FileSettings, scratch: Path) -> SourceTable:
    path = Path(mkdtemp(dir=scratch)).resolve() / "layer.gpkg"
    path.symlink_to(member.on_disk(scratch).resolve())
    layers = _check_geopackage(path)
    spatial = [name for name, kind in layers.items() if kind == "features"] or list(layers)
    if not layers:
        raise InputError("The GeoPackage has no layer of features. Export it again from a vector layer.")
    if settings.layer not in layers and (settings.layer or len(spatial) > 1):
        raise InputError(
            f"The GeoPackage has the layers {quote_names(layers)}. Choose one with {settings.mention('layer')}."
        )
    layer = settings.layer or spatial[0]
    notes = [f"Of the layers {quote_names(layers)}, '{layer}' was read."] if len(layers) > 1 else []
    return _open(member, path, notes, None, layer=layer, IMMUTABLE="YES")  # or SQLite may write beside the upload


def open_shapefile(member: Member, side_files: dict[str, Member], settings: FileSettings, scratch: Path) -> SourceTable:
    if missing := [suffix for suffix in (".shx", ".dbf") if suffix not in side_files]:
        raise InputError(
            f"The shapefile lacks its {' and '.join(missing)} file. Zip all its files together, and upload the zip."
        )
    path = Path(mkdtemp(dir=scratch)).resolve() / "layer.shp"
    for suffix, part in (side_files | {".shp": member}).items():
        if suffix != ".prj":
            path.with_suffix(suffix).symlink_to(part.on_disk(scratch).resolve())
    with path.open("rb") as file:  # GDAL gives the shapes past the end of a short file as empty ones
        if int.from_bytes(file.read(28)[24:], "big") * 2 > path.stat().st_size:
            raise InputError(DAMAGED)
    definition = side_files[".prj"].start(65_536).decode("utf-8-sig", "replace") if ".prj" in side_files else ""
    crs = declared_crs(definition.strip()) if definition.strip() else None
    return _open(member, path, [], crs, encoding=settings.encoding)


def restore_drivers() -> None:
    """Register the drivers again that reading an upload removed, for a process that goes on to other work."""
    if _remove_other_drivers.cache_info().currsize:
        _remove_other_drivers.cache_clear()
        pyogrio.set_gdal_config_options({"GDAL_SKIP": None})
        pyogrio.core._register_drivers()


def _open(member: Member, path: Path, notes: list[str], crs: str | None, **options: Any) -> SourceTable:
    _remove_other_drivers()
    with _reading():
        info = pyogrio.read_info(path, force_feature_count=True, **options)
    names, total = list(info["fields"]), info["features"]
    if info["crs"] and not re.search("Undefined (geographic|Cartesian) SRS|Undefined SRS", info["crs"]):
        crs = declared_crs(info["crs"])

    def read(positions: list[int]) -> Iterator[RowBatch]:
        wanted = [names[position] for position in positions if position < len(names)]
        done = 0
        # Times as text keep each one's own offset, or its lack of one.
        with (
            _reading(),
            pyogrio.open_arrow(path, columns=wanted, use_pyarrow=True, datetime_as_string=True, **options) as source,
        ):
            for batch in source[1]:
                geometry = batch.columns[-1] if info["geometry_type"] else pa.nulls(len(batch), pa.binary())
                cells = [batch[names[position]] if position < len(names) else geometry for position in positions]
                for column in cells:
                    column.validate(full=True)
                yield numbered_batch(member.name, done, len(batch), cells, (done + len(batch)) / max(total, 1))
                done += len(batch)
        if done != total:
            raise InputError(DAMAGED)

    return SourceTable([*names, "geometry"], read, notes, crs, [member.name])


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pyogrio")  # they show a scratch path, and are only about versions
            yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, OSError):
        raise InputError(DAMAGED) from None
    except (pa.ArrowInvalid, UnicodeError):
        raise InputError(
            f"The file is damaged, or its text is not in the encoding that it states. Export it again or, for a "
            f"shapefile, set {FileSettings.mention('encoding')}, such as cp1252."
        ) from None


@cache
def _remove_other_drivers() -> None:
    others = ",".join(sorted(set(pyogrio.list_drivers()) - DRIVERS))
    pyogrio.set_gdal_config_options({"GDAL_SKIP": others, "OGR_SQLITE_ALLOW_EXTERNAL_ACCESS": "NO"})
    pyogrio.core._register_drivers()  # which is when GDAL reads GDAL_SKIP


def _check_geopackage(path: Path) -> dict[str, str]:
    """Return each layer's kind. Refuse views and virtual tables, which can open other files or never end."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            schema = list(database.execute("SELECT name, CAST(sql AS TEXT) FROM sqlite_master WHERE sql NOT NULL"))
            if not all(PLAIN_SCHEMA.fullmatch(statement) for _, statement in schema):
                raise InputError(
                    "The GeoPackage has views or virtual tables, which are not run. "
                    "Export the layer to a GeoPackage of its own."
                )
            if "gpkg_contents" not in dict(schema):
                raise InputError("The file is an SQLite database, but no GeoPackage. Export its table as CSV.")
            for projection in database.execute("SELECT * FROM gpkg_spatial_ref_sys"):
                check_definition(str(projection))
            query = "SELECT table_name, data_type FROM gpkg_contents WHERE data_type IN ('features', 'attributes')"
            return {str(name): kind for name, kind in database.execute(query)}
    except (sqlite3.Error, UnicodeError):
        raise InputError(DAMAGED) from None
