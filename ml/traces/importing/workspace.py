"""A private DuckDB whose tables lie in a scratch folder, so that memory does not grow with the file."""

import glob
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from ml.traces.importing.cells import Originals
from ml.traces.records import TEXT_COLUMNS, open_duckdb

BATCH_ROWS = 131_072
MEMORY_LIMIT = "300MB"  # sorts and joins spill to the scratch folder beyond this

Item = TypeVar("Item")


class Workspace:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.connection = open_duckdb(scratch, MEMORY_LIMIT)
        self.originals = Originals(scratch / "originals")

    def close(self) -> None:
        self.connection.close()

    def one(self, query: str) -> tuple[Any, ...]:
        return self.connection.execute(query).fetchall()[0]

    def batches(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            yield from cursor.sql(query).to_arrow_reader(BATCH_ROWS)

    def evaluate(self, query: str, cells: dict[str, pa.Array]) -> pa.Table:
        """Run a query on these columns, which it calls `cells`."""
        return self.connection.register("cells", pa.table(cells)).sql(query).to_arrow_table()

    def store(
        self, view: str, items: Iterable[Item], as_table: Callable[[Item], pa.Table], absent: Iterable[pa.Field] = ()
    ) -> int:
        """Keep a table for each item on disk under one name, and count their rows. With no rows, there is no view.

        Columns that hold nothing, and those of ``absent`` that the tables lack, are constants, which cost nothing.
        """
        paths: list[str] = []
        fields = {field.name: field for field in absent}

        def write(item: Item) -> int:
            table = as_table(item)
            if len(table):
                fields.update({field.name: field for field in table.schema})
                filled = table.select([name for name in table.column_names if table[name].null_count < len(table)])
                path = self.scratch / f"{view}-{len(paths)}.parquet"
                pq.write_table(filled, path, compression="lz4", use_dictionary=TEXT_COLUMNS, write_statistics=False)
                paths.append(glob.escape(str(path)))
            return len(table)

        with ThreadPoolExecutor(1) as pool:  # a second thread works on each item while this one fetches the next
            rows, running = 0, pool.submit(int)
            for item in items:
                rows += running.result()
                running = pool.submit(write, item)
            rows += running.result()
        if rows:
            stored = self.connection.read_parquet(paths, hive_partitioning=False, union_by_name=True)
            wanted = self.connection.from_arrow(pa.schema(fields.values()).empty_table())
            types = zip(wanted.columns, wanted.types, strict=True)
            nulls = [f"NULL::{type} AS {name}" for name, type in types if name not in stored.columns]
            stored.project(", ".join(["*", *nulls])).create_view(view)
        return rows
