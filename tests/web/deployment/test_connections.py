"""Redis, PostgreSQL and mail over TLS, and PostgreSQL behind a pooler. S3 is in test_machines.py."""

import json
import ssl
import sys
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from aiosmtpd.controller import Controller
from django.conf import settings
from django.core import mail
from django.test import override_settings

from mobilityweb import variables
from mobilityweb.cli import doctor
from tests.web import servers
from tests.web.product import command, command_in_process, server_urls

# Prints what each client says to each URL. The settings are read again for each, since a process for each is slow.
REDIS_CLIENTS_SCRIPT = """
import json, os, runpy, sys, types
from asgiref.sync import async_to_sync
from celery import Celery
from channels_redis.pubsub import RedisPubSubChannelLayer
from django.conf import settings
from apps.core.connections import redis_problem

def problem_of(attempt):
    try:
        attempt()
    except Exception as error:
        return str(error)
    return ""

for os.environ["REDIS_URL"] in sys.argv[1:]:
    read = types.SimpleNamespace(**runpy.run_module("mobilityweb.settings"))
    settings.REDIS_URL = read.REDIS_URL
    (app := Celery(fixups=[])).config_from_object(read, namespace="CELERY")
    layer = RedisPubSubChannelLayer(**read.CHANNEL_LAYERS["default"]["CONFIG"])
    problems = {
        "celery": problem_of(lambda: app.connection_for_write().channel().client.ping()),
        "channels": problem_of(lambda: async_to_sync(layer.group_send)("nobody", {})),
        "own": redis_problem(),
    }
    print(json.dumps(problems))
"""
READER_SCRIPT = """
import sys, django, pyarrow
django.setup()
from apps.catalog.bulk import copy_out
copy_out("SELECT 1 AS one", pyarrow.schema({"one": "int32"}), sys.argv[1])
"""


@pytest.fixture(scope="module")
def redis_port(tls, tmp_path_factory):
    with servers.redis(tmp_path_factory.mktemp("redis"), tls) as port:
        yield port


@pytest.fixture(scope="module")
def pooler_url(database, tls, tmp_path_factory):
    """Returns a function that gives the URL of the tests' database behind PgBouncer."""
    with servers.pgbouncer(tmp_path_factory.mktemp("pgbouncer"), tls, settings.HOME) as port:
        yield (
            lambda mode, host="127.0.0.1", sslmode="verify-full": (
                f"postgres://anyone@{host}:{port}/{mode}?sslmode={sslmode}&sslrootcert={tls.ca}"
            )
        )


def redis_problems(*urls, **variables):
    result = command(settings.HOME, *urls, program=[sys.executable, "-c", REDIS_CLIENTS_SCRIPT], **variables)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def run_doctor(*flags, **variables):
    return command(settings.HOME, "doctor", *flags, **server_urls(settings.HOME) | variables)


@pytest.mark.slow
def test_every_redis_client_verifies_the_certificate_and_the_host_name(redis_port, tls):
    right, misnamed = (f"rediss://{host}:{redis_port}/0" for host in ("127.0.0.1", "localhost"))
    trust = f"?ssl_ca_certs={tls.ca}"
    answers = redis_problems(right + trust, right, misnamed + trust)
    answers += redis_problems(right, misnamed, SSL_CERT_FILE=str(tls.ca))
    expected = ["", "unable to get local issuer", "Hostname mismatch", "", "Hostname mismatch"]
    for problems, reason in zip(answers, expected, strict=True):
        assert all(reason in problem if reason else not problem for problem in problems.values()), problems


@pytest.mark.slow
def test_doctor_says_how_to_trust_a_private_ca(database, redis_port):
    with override_settings(REDIS_URL=f"rediss://127.0.0.1:{redis_port}/0"):
        result = command_in_process("doctor")
    assert (result.returncode, "certificate verify failed" in result.stdout) == (1, True)
    assert "?ssl_ca_certs=" in result.stdout


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])
def test_mail_goes_only_to_a_server_whose_certificate_is_trusted_and_names_it(tls, monkeypatch, scheme):
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tls.certificate, tls.key)
    options = {"tls_context": context, "require_starttls": True} if scheme == "smtp+tls" else {"ssl_context": context}
    [port], received = servers.free_ports(1), []

    async def keep(server, session, envelope):
        received.append(envelope.rcpt_tos)
        return "250 OK"

    def mailing_through(host):
        monkeypatch.setenv("MOBILITYWEB_EMAIL_URL", f"{scheme}://{host}:{port}")
        return override_settings(SENDS_EMAIL=True, **variables.email_settings())

    server = Controller(SimpleNamespace(handle_DATA=keep), "127.0.0.1", port, ready_timeout=60, **options)
    server.start()
    try:
        with mailing_through("127.0.0.1"):
            [(verdict, text)] = doctor._mail()
            assert (verdict, "local issuer" in text, "SSL_CERT_FILE" in text) == ("FAULT", True, True)
            monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca))
            mail.send_mail("Hello", "", None, ["ada@example.org"])
        with mailing_through("localhost"), pytest.raises(ssl.SSLCertVerificationError, match="Hostname mismatch"):
            mail.send_mail("Hello", "", None, ["bob@example.org"])
    finally:
        server.stop()
    assert received == [["ada@example.org"]]


@pytest.mark.slow
def test_the_reader_of_records_verifies_the_database_with_its_own_libpq(pooler_url, tmp_path):
    def read_through(host):
        database = {"DATABASE_URL": pooler_url("session", host), "DJANGO_SETTINGS_MODULE": "mobilityweb.settings"}
        return command(settings.HOME, tmp_path / host, program=[sys.executable, "-c", READER_SCRIPT], **database).stderr

    assert "does not match host name" in read_through("localhost")
    problem = read_through("127.0.0.1")
    assert [path.name for path in tmp_path.iterdir() if pq.read_metadata(path).num_rows] == ["127.0.0.1"], problem


@pytest.mark.slow
def test_doctor_accepts_a_pooler_in_session_mode_and_says_if_it_is_not_verified(pooler_url):
    verified, unverified = (
        run_doctor("--health", DATABASE_URL=pooler_url("session", sslmode=mode)).stdout
        for mode in ("verify-full", "require")
    )
    assert "ok    The database suits" in verified and "ok    The database suits" in unverified
    assert ("sslmode=verify-full" in verified, "sslmode=verify-full" in unverified) == (False, True)


@pytest.mark.slow
def test_a_pooler_in_transaction_mode_is_a_fault_and_no_command_starts_behind_it(pooler_url, tmp_path):
    result = run_doctor("--health", DATABASE_URL=pooler_url("transaction"))
    assert result.stdout.startswith("FAULT DATABASE_URL") and "transaction mode" in result.stdout
    urls = {"DATABASE_URL": pooler_url("transaction"), "REDIS_URL": settings.REDIS_URL}
    result = command(settings.HOME, "backup", tmp_path / "all.tar", **urls)
    assert (result.returncode, "transaction mode" in result.stderr) == (1, True)
