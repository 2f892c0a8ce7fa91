"""Each data set has its own tables, so that loading them blocks nobody and dropping them frees the space at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from django.db import ProgrammingError, connection, transaction
from psycopg.errors import UndefinedTable

from apps.catalog import backup_lock, pending_tables
from apps.catalog.bulk import copy_in
from apps.catalog.models import Dataset


@dataclass(frozen=True)
class Table:
    noun: str
    columns: str  # may name the data set's {pk}
    index: str = ""

    def of(self, dataset: Dataset) -> str:
        return f"catalog_{self.noun}_{dataset.pk:d}"

    def load(
        self, dataset: Dataset, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
    ) -> pending_tables.PendingTable:
        """Fill a pending table. Call it in a transaction."""
        pending = pending_tables.create(self.of(dataset), self.columns.format(pk=dataset.pk), self.index)
        copy_in(pending.name, schema, batches)
        return pending

    def size(self, dataset: Dataset) -> int:
        return pending_tables.size_of(self.of(dataset))

    def drop(self, dataset: Dataset) -> None:
        backup_lock.acquire_shared()
        with connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE IF EXISTS {self.of(dataset)}")

    def select(self, dataset: Dataset, query: str, values: Any = None) -> list[tuple[Any, ...]]:
        """Run a query in which `{table}` stands for this data set's table."""
        with connection.cursor() as cursor:
            cursor.execute(query.format(table=self.of(dataset)), values)
            return list(cursor.fetchall())

    def select_each(
        self, datasets: Iterable[Dataset], query: str, values: Any = None
    ) -> dict[Dataset, list[tuple[Any, ...]]]:
        """`select` for several data sets, leaving out any that is deleted meanwhile."""
        found = {}
        for dataset in datasets:
            try:
                with transaction.atomic():
                    with (
                        connection.cursor() as cursor
                    ):  # separately, since PostgreSQL logs a failed query with its values
                        cursor.execute(f"LOCK TABLE {self.of(dataset)} IN ACCESS SHARE MODE")
                    found[dataset] = self.select(dataset, query, values)
                    transaction.set_rollback(True)  # frees the lock, which could deadlock with a deletion
            except ProgrammingError as error:
                if not isinstance(error.__cause__, UndefinedTable):
                    raise
        return found
