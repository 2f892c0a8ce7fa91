"""Parquet as a table of text, so that one set of rules reads every format."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.contract import InputError
from ml.traces.reading.limits import Limits
from ml.traces.reading.members import Member
from ml.traces.reading.table import Batch, Table, numbered_batch
from ml.traces.reading.unpacking import unpack

BATCH_ROWS = 250_000
BYTES_A_RECORD = 32  # Parquet states its size before runs and dictionaries are expanded, so rows are counted too
DAMAGED = "The Parquet file is damaged or cut short. Export or download it again."


def open_parquet(path: Path, limits: Limits, scratch: Path) -> Table:
    seekable = _seekable(path, limits, scratch)
    try:
        metadata = pq.read_metadata(seekable)
        names = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError):
        raise InputError(DAMAGED) from None
    stated_size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    limits.check_size(max(stated_size, metadata.num_rows * BYTES_A_RECORD))

    # Spark and Hive write instants in this old type, which cannot say that they are UTC.
    in_utc = {column.path for column in metadata.schema if column.physical_type == "INT96"}

    def read(positions: list[int]) -> Iterator[Batch]:
        wanted = [names[position] for position in positions]
        if b"geo" in (metadata.metadata or {}) and "geometry" in wanted:
            raise InputError("The file is GeoParquet. Export it with longitude and latitude as columns of their own.")
        done = 0
        for batch in _batches(seekable, wanted):
            lines = pa.array(np.arange(len(batch)) + done + 1)
            done += len(batch)
            cells = [_as_text(batch, name, name in in_utc, limits) for name in wanted]
            yield Batch(path.name, lines, cells, pa.nulls(len(batch), pa.string()), done / metadata.num_rows)

    return Table(names, read, files=[path.name])


def open_stored_parquet(member: Member, scratch: Path) -> tuple[Table, pq.FileMetaData]:
    """Cells keep the types that the file stores."""
    path = member.on_disk(scratch)
    try:
        metadata = pq.read_metadata(path)
        names = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError):
        raise InputError(DAMAGED) from None
    stated_size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    member.limits.check_size(max(stated_size, metadata.num_rows * BYTES_A_RECORD))

    def read(positions: list[int]) -> Iterator[Batch]:
        wanted, done = [names[position] for position in positions], 0
        for batch in _batches(path, wanted):
            cells = [batch[name] for name in wanted]
            yield numbered_batch(member.name, done, len(batch), cells, (done + len(batch)) / metadata.num_rows)
            done += len(batch)

    return Table(names, read, files=[member.name]), metadata


def _seekable(path: Path, limits: Limits, scratch: Path) -> Path:
    with unpack(path, limits) as content:
        if not content.is_packed:
            return path
        with (scratch / "unpacked.parquet").open("wb") as copy:
            shutil.copyfileobj(content, copy)
        return Path(copy.name)


def _batches(path: Path, columns: list[str]) -> Iterator[pa.RecordBatch]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield from file.iter_batches(BATCH_ROWS, columns=columns)
    except (pa.ArrowException, OSError):
        raise InputError(DAMAGED) from None


def _as_text(batch: pa.RecordBatch, name: str, in_utc: bool, limits: Limits) -> pa.Array:
    try:
        column = batch[name]
        if pa.types.is_timestamp(column.type) and (column.type.tz or in_utc):
            # A column's zone is only how it is displayed.
            return pc.binary_join_element_wise(column.cast(pa.timestamp(column.type.unit)).cast(pa.string()), "Z", "")
        text = column.cast(pa.string())
        if pa.types.is_float64(column.type) and (pc.max(column).as_py() or 0) >= 1e9:
            # Arrow writes these with an exponent, which would pass for an id or a time that lost its digits.
            is_exact = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))
            text = pc.coalesce(pc.if_else(is_exact, column, None).cast(pa.int64()).cast(pa.string()), text)
    except (pa.ArrowException, KeyError):
        raise InputError(
            f"The column '{name}' is not one column of text, numbers or times. Export it again as one of these."
        ) from None
    if (pc.max(pc.binary_length(text)).as_py() or 0) > limits.line_length:
        raise InputError(f"The column '{name}' has a value longer than {limits.line_length:,} characters. Shorten it.")
    return text
