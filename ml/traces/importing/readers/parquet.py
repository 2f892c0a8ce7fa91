"""Parquet and GeoParquet. Cells keep the types that the file stores."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.contract import InputError
from ml.traces.importing.crs import WGS84, declared_crs
from ml.traces.importing.readers.upload import Member, SizeBudget
from ml.traces.importing.table import RowBatch, SourceTable, numbered_batch

PARQUET = b"PAR1"
BATCH_ROWS = 100_000
BYTES_PER_RECORD = 32  # Parquet states its size before runs and dictionaries are expanded, so rows are counted too
MAX_COLUMN_BYTES = 2**29  # in one batch
DAMAGED = "The Parquet file is damaged or cut short. Export or download it again."

BAD_GEO_METADATA = "The GeoParquet file does not describe its geometry in a way that can be read. Export it again."


def open_parquet(member: Member, scratch: Path) -> tuple[SourceTable, pq.FileMetaData]:
    path = member.on_disk(scratch)
    try:
        metadata = pq.read_metadata(path)
        names = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(DAMAGED) from None
    stated_size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    rows = metadata.num_rows
    member.budget.count_expanded(member.name, max(stated_size, rows * BYTES_PER_RECORD), rows)
    stored_as = {column.path: column.physical_type for column in metadata.schema}

    def read(positions: list[int]) -> Iterator[RowBatch]:
        wanted, done = [names[position] for position in positions], 0
        if duplicate := next((name for name in wanted if names.count(name) > 1), None):
            raise InputError(f"The file has two columns named '{duplicate}'. Export it again with one of them.")
        texts = [name for name in wanted if stored_as.get(name) == "BYTE_ARRAY"]
        try:
            with pq.ParquetFile(
                path, pre_buffer=False, buffer_size=2**20, read_dictionary=texts, coerce_int96_timestamp_unit="us"
            ) as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                    cells = [_decode(batch[name], name, stored_as.get(name)) for name in wanted]
                    _refuse_repeats(cells, member.budget)
                    done += len(batch)
                    yield numbered_batch(member.name, done - len(batch), len(batch), cells, done / rows)
        except (pa.ArrowException, OSError):
            raise InputError(DAMAGED) from None

    return SourceTable(names, read, files=[member.name]), metadata


def _refuse_repeats(cells: list[pa.Array], budget: SizeBudget) -> None:
    """Above the packing ratio, refuse a file whose rows mostly repeat. Regular records can compress as well."""
    if budget.limits.is_too_dense(budget.expanded, budget.uploaded):
        rows = pa.table(
            {str(position): column for position, column in enumerate(cells) if not pa.types.is_nested(column.type)}
        )
        if rows and len(rows.group_by(rows.column_names, use_threads=False).aggregate([])) < len(rows) / 10:
            raise InputError(
                f"The file unpacks to more than {budget.limits.packing_ratio} times its size, and nine in ten of "
                "its rows repeat others. Remove the duplicates, or have MOBILITYWEB_MAX_PACKING_RATIO raised."
            )


def _decode(cells: pa.Array, name: str, stored_as: str | None) -> pa.Array:
    if stored_as == "INT96":  # Spark and Hive write instants in this old type, which cannot say that they are UTC
        return cells.cast(pa.timestamp("us", "UTC"))
    if isinstance(cells.type, pa.UuidType):
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    if stored_as == "BYTE_ARRAY" and pa.types.is_dictionary(cells.type):
        if (pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0) > MAX_COLUMN_BYTES:
            raise InputError(f"The values of the column '{name}' are too long to hold in memory. Shorten them.")
        return cells.dictionary_decode()
    return cells


def with_geometry(table: SourceTable, metadata: pq.FileMetaData) -> SourceTable | None:
    """For GeoParquet, the same table with its geometry last, as WKB. None for plain Parquet."""
    if b"geo" not in (metadata.metadata or {}):
        return None
    try:
        geo = json.loads(metadata.metadata[b"geo"])
        name = geo["primary_column"]
        if name not in table.column_names:  # the metadata outlived the column
            return None
        encoding, definition = geo["columns"][name]["encoding"].lower(), geo["columns"][name].get("crs", WGS84)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(BAD_GEO_METADATA) from None
    if definition and not isinstance(definition, str):
        definition = json.dumps(definition, ensure_ascii=False)
    geometry = table.column_names.index(name)
    order = [*(position for position in range(len(table.column_names)) if position != geometry), geometry]

    def read(positions: list[int]) -> Iterator[RowBatch]:
        stored = [order[position] for position in positions]
        for batch in table.read(stored):
            columns = zip(stored, batch.cells, strict=True)
            yield replace(
                batch,
                cells=[_to_wkb(cells, encoding) if position == geometry else cells for position, cells in columns],
            )

    names = [table.column_names[position] for position in order]
    return replace(table, column_names=names, read=read, crs=declared_crs(definition) if definition else None)


def _to_wkb(cells: pa.Array, encoding: str) -> pa.Array:
    try:
        if encoding == "wkb":
            return cells.cast(pa.binary())
        import geopandas  # slow to import, and few files need it

        field = pa.field("geometry", cells.type, metadata={"ARROW:extension:name": f"geoarrow.{encoding}"})
        shapes = geopandas.GeoDataFrame.from_arrow(pa.table([cells], pa.schema([field]))).geometry
        return pa.array(shapes.to_wkb().to_numpy(), pa.binary(), from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, AttributeError, LookupError):
        raise InputError(BAD_GEO_METADATA) from None
