"""Files in PostgreSQL's folder that no table refers to. A crash leaves them of whatever was being created."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import connection

HAS_PRIVILEGES = """
    SELECT has_function_privilege('pg_ls_dir(text)', 'EXECUTE')
        AND has_function_privilege('pg_stat_file(text, boolean)', 'EXECUTE')
"""
# A file is named by its number, and then perhaps its fork and its segment. PostgreSQL itself leaves empty ones a while.
UNKNOWN_FILES = r"""
    SELECT path FROM (SELECT regexp_replace(pg_relation_filepath('pg_class'), '\d+$', '')) AS own (folder),
        pg_ls_dir(folder) AS name, concat(folder, name) AS path, substring(name FROM '^\d+') AS number
    WHERE CASE WHEN number IS NOT NULL AND pg_filenode_relation(0, number::oid) IS NULL
        THEN (pg_stat_file(path, true)).size > 0 END
"""
HAS_DDL_LOCKS = """
    SELECT EXISTS (
        SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database
        WHERE datname = current_database() AND locktype = 'relation'
        AND mode IN ('AccessExclusiveLock', 'ShareRowExclusiveLock')
    )
"""


class CheckUnavailable(Exception):
    """The message says why the check cannot be made."""


def find() -> list[str]:
    """The orphaned files' paths, relative to the server's data folder."""
    if not _first_column(HAS_PRIVILEGES)[0]:
        raise CheckUnavailable("this database account may not call pg_ls_dir and pg_stat_file.")
    if not (suspects := set(_first_column(UNKNOWN_FILES))):
        return []
    # An open transaction's new files are unknown too, but it holds such a lock until they are known or gone.
    if _first_column(HAS_DDL_LOCKS)[0]:
        raise CheckUnavailable("a table is being changed. Try again later.")
    return sorted(suspects & set(_first_column(UNKNOWN_FILES)))


def clear(data_folder: Path) -> None:
    """Truncate the orphaned files. Removing them would let the server reuse their numbers for other tables."""
    with suppress(CheckUnavailable):
        for path in find():
            with suppress(FileNotFoundError):
                os.truncate(data_folder / path, 0)


def _first_column(query: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return [value for (value,) in cursor.fetchall()]
