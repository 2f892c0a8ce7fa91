"""A private DuckDB whose tables lie in a scratch folder, so that memory does not grow with the file."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_ROWS = 250_000
MEMORY_LIMIT = "600MB"  # sorts and joins spill to the scratch folder beyond this


class Workspace:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self.connection = duckdb.connect(
            config={
                "memory_limit": MEMORY_LIMIT,
                "threads": 2,  # each needs its own share of the memory
                "temp_directory": str(scratch / "spill"),
                "autoinstall_known_extensions": False,
            }
        )
        self.connection.execute("SET enable_progress_bar = false")

    def close(self) -> None:
        self.connection.close()

    def one(self, query: str) -> tuple[Any, ...]:
        return self.connection.execute(query).fetchall()[0]

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            yield from cursor.sql(query).to_arrow_reader(BATCH_ROWS)

    def store(self, view: str, tables: Iterable[pa.Table]) -> int:
        """Keep the tables on disk under one name, and count their rows. With no rows, there is no view."""
        path, rows = self._scratch / f"{view}.parquet", 0
        with ExitStack() as stack:
            for table in filter(len, tables):
                if not rows:
                    writer = stack.enter_context(
                        pq.ParquetWriter(
                            path, table.schema, compression="lz4", use_dictionary=False, write_statistics=False
                        )
                    )
                writer.write_table(table)
                rows += len(table)
        if rows:
            self.connection.read_parquet(glob.escape(str(path)), hive_partitioning=False).create_view(view)
        return rows
