"""Searches all that the product has stored, for tests of what must be gone or must never be kept."""

import time
from contextlib import suppress

import pyarrow.parquet as pq
from django.conf import settings
from django.db import ProgrammingError, connection

CLOCK_SLACK = 1  # seconds; a file's time comes from a coarser clock


class StoredSinceNow:
    """Every row and file of any project that is written after this is made. Older ones cannot hold a test's text."""

    def __init__(self):
        self.start = time.time() - CLOCK_SLACK
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_current_xact_id()::xid::text")
            [self.transaction] = cursor.fetchone()

    def holding(self, *texts):
        """The tables and files that hold any of these texts."""
        contents = [*self._tables(), *self._files()]
        return [place for place, content in contents if any(text in content for text in texts)]

    def _tables(self):
        with connection.cursor() as cursor:
            for table in connection.introspection.table_names():
                query = f"SELECT string_agg(t::text, ' ') FROM {table} AS t WHERE age(xmin) <= age(%s::xid)"
                with suppress(ProgrammingError):  # a table that has just been dropped or renamed
                    cursor.execute(query, [self.transaction])
                    yield table, cursor.fetchone()[0] or ""

    def _files(self):
        for folder in ("files", "cache", "scratch"):
            for path in (settings.HOME / folder).rglob("*"):
                with suppress(FileNotFoundError, IsADirectoryError):
                    if path.stat().st_ctime >= self.start:
                        yield path, str(path)
                        is_table = path.suffix == ".parquet" and folder in ("files", "cache")
                        yield path, str(pq.read_table(path).to_pydict() if is_table else path.read_bytes())
