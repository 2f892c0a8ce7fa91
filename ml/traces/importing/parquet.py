"""Parquet. Cells keep the types that the file stores."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ml.contract import InputError
from ml.traces.importing.members import Allowance, Member
from ml.traces.importing.table import Batch, Table, numbered_batch

PARQUET = b"PAR1"
BATCH_ROWS = 100_000
BYTES_A_RECORD = 32  # Parquet states its size before runs and dictionaries are expanded, so rows are counted too
MOST_BYTES_A_COLUMN = 2**29  # in one batch
DAMAGED = "The Parquet file is damaged or cut short. Export or download it again."


def open_parquet(member: Member, scratch: Path) -> tuple[Table, pq.FileMetaData]:
    path = member.on_disk(scratch)
    try:
        metadata = pq.read_metadata(path)
        names = metadata.schema.to_arrow_schema().names
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(DAMAGED) from None
    stated_size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    rows = metadata.num_rows
    member.allowance.count_expanded(member.name, max(stated_size, rows * BYTES_A_RECORD), rows)
    stored_as = {column.path: column.physical_type for column in metadata.schema}

    def read(positions: list[int]) -> Iterator[Batch]:
        wanted, done = [names[position] for position in positions], 0
        if twice := next((name for name in wanted if names.count(name) > 1), None):
            raise InputError(f"The file has two columns named '{twice}'. Export it again with one of them.")
        texts = [name for name in wanted if stored_as.get(name) == "BYTE_ARRAY"]
        try:
            with pq.ParquetFile(
                path, pre_buffer=False, buffer_size=2**20, read_dictionary=texts, coerce_int96_timestamp_unit="us"
            ) as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                    cells = [_plain(batch[name], name, stored_as.get(name)) for name in wanted]
                    _refuse_repeats(cells, member.allowance)
                    done += len(batch)
                    yield numbered_batch(member.name, done - len(batch), len(batch), cells, done / rows)
        except (pa.ArrowException, OSError):
            raise InputError(DAMAGED) from None

    return Table(names, read, files=[member.name]), metadata


def _refuse_repeats(cells: list[pa.Array], allowance: Allowance) -> None:
    """Past the packing ratio, only the rows themselves tell regular records from one row many times over."""
    if allowance.limits.is_too_dense(allowance.expanded, allowance.uploaded):
        rows = pa.table({str(at): column for at, column in enumerate(cells) if not pa.types.is_nested(column.type)})
        if rows and len(rows.group_by(rows.column_names, use_threads=False).aggregate([])) < len(rows) / 10:
            raise InputError(
                f"The file unpacks to more than {allowance.limits.packing_ratio} times its size, and nine in ten of "
                "its rows repeat others. Remove the duplicates, or have MOBILITYWEB_MAX_PACKING_RATIO raised."
            )


def _plain(cells: pa.Array, name: str, stored_as: str | None) -> pa.Array:
    if stored_as == "INT96":  # Spark and Hive write instants in this old type, which cannot say that they are UTC
        return cells.cast(pa.timestamp("us", "UTC"))
    if isinstance(cells.type, pa.UuidType):
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    if stored_as == "BYTE_ARRAY" and pa.types.is_dictionary(cells.type):
        if (pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0) > MOST_BYTES_A_COLUMN:
            raise InputError(f"The values of the column '{name}' are too long to hold in memory. Shorten them.")
        return cells.dictionary_decode()
    return cells
