"""Real servers that only tests need, and a stand-in for nvidia-smi."""

import asyncio
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from mobilityweb.embedded.addresses import DATABASE, socket_folder
from mobilityweb.embedded.programs import install, installed_programs
from mobilityweb.embedded.servers import SERVER_ACCOUNT
from tests.web.product import eventually

BUCKET = "mobilityweb"
NVIDIA_SMI = """#!/bin/sh
echo "0, GPU-aaaa, 81559, 1024, NVIDIA H100 80GB HBM3"
echo "1, GPU-bbbb, [N/A], [N/A], NVIDIA GB10"
"""


def conda_program(package, name):
    """Its path, installed beside the private servers if need be."""
    prefix = installed_programs().parents[1] / package
    if not (prefix / "installed").exists():
        with ThreadPoolExecutor(1) as thread:  # Playwright may keep an event loop in this one
            thread.submit(asyncio.run, install([package], prefix)).result()
        (prefix / "installed").touch()
    return prefix / "bin" / name


def free_ports(count):
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def make_certificate(folder):
    """A private CA, and its certificate for 127.0.0.1. That does not name localhost, which reaches the same servers."""
    files = SimpleNamespace(ca=folder / "ca.pem", certificate=folder / "server.pem", key=folder / "server.key")
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    authority = ["-subj", "/CN=Test CA", "-out", files.ca, "-keyout", "ca.key", "-addext", "keyUsage=keyCertSign"]
    server = ["-subj", "/CN=Test server", "-out", files.certificate, "-keyout", files.key, "-CA", files.ca]
    server += ["-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for arguments in (authority, server):
        subprocess.run([*new, *arguments], cwd=folder, check=True, capture_output=True)
    return files


@contextmanager
def serving(command, folder, is_ready, **options):
    def has_started():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(ConnectionRefusedError, BotoCoreError, ClientError):
            return is_ready()

    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, **options)
    try:
        eventually(has_started)
        yield
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def redis(folder, tls):
    """Yields its port."""
    [port] = free_ports(1)
    options = ["--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no", "--save", ""]
    options += ["--tls-cert-file", tls.certificate, "--tls-key-file", tls.key]
    with serving([installed_programs() / "redis-server", *options], folder, lambda: is_listening(port)):
        yield port


@contextmanager
def pgbouncer(folder, tls, home):
    """In front of this home's database, which it offers under the name of each pool mode. Yields its port."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed")
    [port] = free_ports(1)
    target = f"host={socket_folder(home)} dbname={DATABASE} user={DATABASE}"
    lines = ["[databases]", *(f"{mode} = {target} pool_mode={mode}" for mode in ("session", "transaction"))]
    lines += ["[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_type = any"]
    lines += ["client_tls_sslmode = require", "client_tls_cert_file = both.pem", "client_tls_key_file = both.pem"]
    (folder / "pgbouncer.ini").write_text("\n".join(lines))
    (folder / "both.pem").write_text(tls.certificate.read_text() + tls.key.read_text())
    user = SERVER_ACCOUNT.pw_uid if SERVER_ACCOUNT else os.geteuid()  # it refuses root
    for path in (folder, *folder.iterdir()):
        os.chown(path, user, -1)
    with serving([program, "pgbouncer.ini"], folder, lambda: is_listening(port), user=user):
        yield port


@contextmanager
def s3(folder, tls):
    """SeaweedFS over HTTPS, with one empty bucket. Yields the variables that boto3 reads, and a client."""
    parts = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    variables = {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{ports['s3.port']}",
        "AWS_CA_BUNDLE": str(tls.ca),
        "AWS_ACCESS_KEY_ID": "tests",
        "AWS_SECRET_ACCESS_KEY": "only-for-tests",
    }
    options = ["-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64", "-volume.max=40"]
    options += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    options += [f"-s3.cert.file={tls.certificate}", f"-s3.key.file={tls.key}"]
    command = [conda_program("seaweedfs", "weed"), "server", *options, *(f"-{k}={v}" for k, v in ports.items())]
    client = boto3.client(
        "s3",
        endpoint_url=variables["AWS_ENDPOINT_URL"],
        aws_access_key_id=variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
        verify=variables["AWS_CA_BUNDLE"],
        config=Config(retries={"total_max_attempts": 1}, proxies={}),
    )
    with serving(command, folder, lambda: client.create_bucket(Bucket=BUCKET), env=variables):
        yield variables, client


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
