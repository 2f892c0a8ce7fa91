"""An import's working tables, which are kept on disk."""

import glob
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ml.traces.importing.table import RowBatch, as_text
from ml.traces.records import TEXT_COLUMNS, open_duckdb

BATCH_ROWS = 131_072
THREAD_MEGABYTES = 150  # sorts and joins spill to the scratch folder beyond this

Item = TypeVar("Item")

CHUNK_ROWS = 131_072


class Workspace:
    """A private DuckDB whose tables are in a scratch folder, so that memory does not grow with the file."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.connection = open_duckdb(scratch, THREAD_MEGABYTES)
        self.raw_rows = RawRows(scratch / "raw-rows")

    def close(self) -> None:
        self.connection.close()

    def fetch_one(self, query: str) -> tuple[Any, ...]:
        return self.connection.execute(query).fetchall()[0]

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            yield from cursor.sql(query).to_arrow_reader(BATCH_ROWS)

    def evaluate(self, query: str, cells: dict[str, pa.Array]) -> pa.Table:
        """Run a query over these columns, as the table `cells`."""
        return self.connection.register("cells", pa.table(cells)).sql(query).to_arrow_table()

    def store(
        self, view: str, items: Iterable[Item], as_table: Callable[[Item], pa.Table], optional: Iterable[pa.Field] = ()
    ) -> int:
        """Write ``as_table(item)`` for each item to disk, as one view, and return the number of rows.

        Without rows there is no view. Columns that are all null, and those of ``optional`` that the tables lack, become
        constants, which cost nothing to read.
        """
        paths: list[str] = []
        fields = {field.name: field for field in optional}

        def write(item: Item) -> int:
            table = as_table(item)
            if len(table):
                fields.update({field.name: field for field in table.schema})
                non_null = table.select([name for name in table.column_names if table[name].null_count < len(table)])
                path = self.scratch / f"{view}-{len(paths)}.parquet"
                pq.write_table(non_null, path, compression="lz4", use_dictionary=TEXT_COLUMNS, write_statistics=False)
                paths.append(glob.escape(str(path)))
            return len(table)

        with ThreadPoolExecutor(1) as pool:  # a second thread works on each item while this one fetches the next
            rows, future = 0, pool.submit(int)
            for item in items:
                rows += future.result()
                future = pool.submit(write, item)
            rows += future.result()
        if rows:
            stored = self.connection.read_parquet(paths, hive_partitioning=False, union_by_name=True)
            wanted = self.connection.from_arrow(pa.schema(fields.values()).empty_table())
            types = zip(wanted.columns, wanted.types, strict=True)
            nulls = [f"NULL::{type} AS {name}" for name, type in types if name not in stored.columns]
            stored.project(", ".join(["*", *nulls])).create_view(view)
        return rows


@dataclass(frozen=True)
class RowChunk:
    """Rows that are parsed together."""

    first_row: int  # rows are counted from 0 in the order read
    rows: pa.RecordBatch  # `file`, `line`, `parse_error`, and a column for each role
    fraction_read: float


def rechunk(batches: Iterable[RowBatch], roles: list[str]) -> Iterator[RowChunk]:
    """Regroup batches into large chunks of one schema, since each chunk costs several queries."""
    pending: list[pa.RecordBatch] = []
    first_row, count, fraction_read = 0, 0, 0.0
    for batch in batches:
        batch_rows = _as_rows(batch, roles)
        for start in range(0, len(batch_rows), CHUNK_ROWS):
            rows = batch_rows.slice(start, CHUNK_ROWS)
            if pending and (count + len(rows) > CHUNK_ROWS or rows.schema != pending[0].schema):
                yield RowChunk(first_row, pa.concat_batches(pending), fraction_read)
                pending, first_row, count = [], first_row + count, 0
            pending.append(rows)
            count, fraction_read = count + len(rows), batch.fraction_read
    if pending:
        yield RowChunk(first_row, pa.concat_batches(pending), fraction_read)


def _as_rows(batch: RowBatch, roles: list[str]) -> pa.RecordBatch:
    cells = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in batch.cells]
    if batch.errors.null_count < len(batch.errors):
        # A malformed row's cells may have shifted over from a column that must not be stored.
        valid_rows = pa.array(np.arange(len(batch.errors)), mask=batch.errors.is_valid().to_numpy(zero_copy_only=False))
        cells = [column.take(valid_rows) for column in cells]
    file = pa.DictionaryArray.from_arrays(np.zeros(len(batch.lines), np.int32), [batch.file_name])
    origin = {"file": file, "line": batch.lines, "parse_error": batch.errors.cast(pa.string())}
    return pa.record_batch(origin | dict(zip(roles, cells, strict=True)))


class RawRows:
    """The mapped cells as the file gave them, kept on disk for the rejects and for messages that quote a row."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._first_rows: list[int] = []

    def add(self, chunk: RowChunk) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(str(self._folder / str(chunk.first_row)), chunk.rows.schema, options=options) as file:
            file.write_batch(chunk.rows)
        self._first_rows.append(chunk.first_row)

    def lookup(self, rows: np.ndarray) -> Iterator[dict[str, Any]]:
        """The file, the line and each role's text, for the given rows in ascending order."""
        by_chunk = np.split(rows, rows.searchsorted(self._first_rows[1:]))
        for first_row, wanted in zip(self._first_rows, by_chunk, strict=True):
            if len(wanted):
                with pa.OSFile(str(self._folder / str(first_row))) as file:
                    selected = pa.ipc.open_file(file).get_batch(0).take(wanted - first_row)
                texts = {role: as_text(selected[role], role) for role in selected.schema.names[3:]}
                yield from pa.table({"file": selected["file"], "line": selected["line"], **texts}).to_pylist()
