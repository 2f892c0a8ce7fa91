"""The advisory lock that keeps files and tables from being removed while a backup copies them."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

LOCK = "hashtextextended('removals', 0)"


def acquire_shared() -> None:
    """Wait for any running backup, and keep new ones from starting until the caller's transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_xact_lock_shared({LOCK})")


def try_acquire_shared() -> bool:
    """Like `acquire_shared`, but returns False at once while a backup runs."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_try_advisory_xact_lock_shared({LOCK})")
        return bool(cursor.fetchone()[0])


@contextmanager
def exclusive() -> Iterator[None]:
    """Block all removals, for the duration of a backup."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory_lock({LOCK})")
        try:
            yield
        finally:
            cursor.execute(f"SELECT pg_advisory_unlock({LOCK})")
