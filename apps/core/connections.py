"""Connection checks for PostgreSQL and Redis. Each returns a message for the operator, or "" if all is well."""

import psycopg
import redis
from django.conf import settings
from django.db import connection

TIMEOUT_SECONDS = 10
POOLER_MESSAGE = (
    "DATABASE_URL leads to a connection pooler in transaction mode. Migrations, backups and inboxes hold session "
    "advisory locks, which break there. Connect to PostgreSQL itself, or set the pooler to session mode."
)


def direct_connection() -> psycopg.Connection:
    """Bypasses the pool, which waits 30 seconds for a server that is down and then hides the cause."""
    parameters = {"connect_timeout": TIMEOUT_SECONDS, **connection.get_connection_params()}
    return psycopg.connect(**parameters, autocommit=True)


def database_problem() -> str:
    try:
        direct_connection().close()
    except psycopg.Error as error:
        return f"Cannot reach the database. Check DATABASE_URL.\n{error}"
    return ""


def pooler_problem() -> str:
    """Detects a transaction-mode pooler: two connections share a backend, or one changes its backend."""
    with direct_connection() as first, direct_connection() as second:
        for client in (first, second):
            client.execute("SET application_name = 'mobilityweb'")  # some proxies keep a session once it has state
        # This order exposes both a pool that reuses the last backend and one that goes round robin.
        clients = [first, second, second, first] * 3
        pids = [client.execute("SELECT pg_backend_pid()").fetchone() for client in clients]
    return "" if len(set(pids)) == len(set(zip(clients, pids, strict=True))) == 2 else POOLER_MESSAGE


def redis_problem() -> str:
    try:
        timeouts = dict.fromkeys(["socket_connect_timeout", "socket_timeout"], TIMEOUT_SECONDS)
        with redis.Redis.from_url(settings.REDIS_URL, **timeouts) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        advice = certificate_hint(error, "end the URL with ?ssl_ca_certs=/path/to/ca.pem")
        return f"Cannot reach Redis. Check REDIS_URL.\n{error}{advice}"
    return ""


def certificate_hint(error: Exception, how: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" not in str(error):
        return ""
    return f"\nThe server's certificate must name the host that the URL gives. To trust a private CA, {how}."
