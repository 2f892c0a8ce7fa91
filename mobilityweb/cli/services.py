"""What every command needs first: servers that answer, and a schema that is current."""

from collections.abc import Iterator
from contextlib import contextmanager

import django
import psycopg
import redis
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

import mobilityweb.celery  # noqa: F401  (sets the app that tasks are sent through)
from mobilityweb.embedded import servers
from mobilityweb.home import StartError


@contextmanager
def services(migrate: bool = True) -> Iterator[None]:
    django.setup()
    with servers.running(settings.HOME):
        _check_servers()
        try:
            if migrate:
                _migrate()
            yield
        finally:
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


def _check_servers() -> None:
    # Asked directly, because the pool would wait half a minute and then hide the reason.
    try:
        psycopg.connect(**{"connect_timeout": 10, **connection.get_connection_params()}).close()
    except psycopg.Error as error:
        raise StartError(f"Cannot reach the database. Check DATABASE_URL.\n{error}") from error
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=10) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        raise StartError(f"Cannot reach Redis. Check REDIS_URL.\n{error}") from error


def _migrate() -> None:
    from apps.accounts.owner import ensure_owner

    with FileLock(settings.HOME / "migrate.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
        ensure_owner()
