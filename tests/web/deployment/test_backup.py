import gzip
import io
import json
import shutil
import tarfile
import threading
from contextlib import contextmanager
from hashlib import sha256

import pytest
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection

from apps.catalog import backup_lock, pending_tables
from apps.jobs import deletion
from mobilityweb import backups
from mobilityweb.embedded import servers
from tests.web.factories import csv_for, make_dataset, stub_dataset
from tests.web.product import (
    TIMEOUT,
    asset_digests,
    command,
    command_in_process,
    connect_to_database,
    eventually,
    run,
    service,
)
from tests.web.team import Visitor
from tests.web.traces.deliveries import HEADER, rows


@contextmanager
def locked_pending_table(home):
    """As a job holds one while it saves. A backup that waited for it would outlast this connection."""
    name = f"{pending_tables.PREFIX}locked"
    with connect_to_database(home) as other:
        other.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [name])
        other.execute(f"CREATE TABLE {name} (); SET idle_in_transaction_session_timeout = '{TIMEOUT}s'")
        with other.transaction():
            other.execute(f"LOCK TABLE {name}")
            yield


@pytest.mark.slow
def test_every_asset_comes_back_with_its_digest_and_works(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("target")
    archive = tmp_path_factory.mktemp("backup") / "all.tar"
    with servers.running(source):  # or each command would start and stop them
        run(source, "simulate-city", "--people", 12, "--days", 35, "--name", "town")
        training = run(source, "train-linker", "--dataset", "town checkins", "--method", "counts", "--name", "linker")
        for number, flags in enumerate([["--name", "panel"], ["--append-to", "panel"]]):
            (file := archive.with_name(f"{number}.csv")).write_text(HEADER + rows(number))
            last = run(source, "import-traces", "--file", file, *flags)
        before = asset_digests(source)
        with locked_pending_table(source):
            result = command(source, "backup", archive)
    assert (result.returncode, "6 assets" in result.stdout) == (0, True), result
    assert {type for type, *_ in before.values()} == {"dataset", "zones", "model"}
    shutil.rmtree(source)

    with servers.running(target):
        assert command(target, "sign-in").returncode == 0  # a first start leaves a schema and an owner
        with service(target, "worker", "--queues", "io"), connect_to_database(target) as database:
            eventually(lambda: database.execute("SELECT FROM jobs_worker").rowcount)
            assert "Stop it" in command(target, "restore", archive).stderr
        (compressed := archive.with_suffix(".tar.gz")).write_bytes(gzip.compress(archive.read_bytes(), 1))
        result = command(target, "restore", compressed)
        assert result.returncode == 0, result.stderr
        assert asset_digests(target) == before

        with service(target, "web", "--port", "0"):
            link = command(target, "sign-in").stdout.strip()
            visitor = Visitor(link.partition("/sign-in/")[0])
            visitor.get(link)
            assert f"{training['metrics']['acc_at_1']:.1%}" in visitor.get(f"/jobs/{training['id']}/").text
            assert visitor.get(f"/jobs/{training['id']}/files/predictions.csv").text.count("\n") > 10
        taken_back = run(target, "take-back", "--dataset", "panel", "--delivery", 2)
        assert (taken_back["id"], taken_back["metrics"]["records"]) == (last["id"] + 1, 30)


def test_a_backup_is_private_holds_each_file_with_its_digest_and_names_those_that_are_missing(team, tmp_path):
    kept, lost = (f"{team.upload(text, f'{text}.csv').folder}/{text}.csv" for text in ("kept", "lost"))
    (settings.MEDIA_ROOT / lost).rename(tmp_path / "lost.csv")
    try:
        result = command_in_process("backup", path := tmp_path / "all.tar")
    finally:
        (tmp_path / "lost.csv").rename(settings.MEDIA_ROOT / lost)
    assert (result.returncode, lost in result.stderr, path.stat().st_mode & 0o077) == (1, True, 0)
    with tarfile.open(path) as archive:
        manifest = json.load(archive.extractfile("manifest.json"))
        assert archive.extractfile(f"files/{kept}").read() == b"kept"
        assert archive.extractfile("database.dump").read(5) == b"PGDMP"
    assert manifest["sha256"][f"files/{kept}"] == sha256(b"kept").hexdigest()
    assert lost in manifest["missing"]
    assert "exists already" in command_in_process("backup", path).stderr


def small_backup(**changes):
    """A valid archive, but for these changes to its manifest."""
    members = {"database.dump": b"the dump" * 2000, "files/restored/a.csv": b"a"}
    digests = {name: sha256(content).hexdigest() for name, content in members.items()}
    manifest = {"format": backups.FORMAT, "version": "9.9", "migrations": [], "sha256": digests} | changes
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest).encode()}).items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (small_backup().replace(b"the dump", b"the dunp", 1), "database.dump is damaged"),
        (small_backup()[:10_000], "not a whole backup"),
        (small_backup(format=backups.FORMAT + 1), "newer mobilityweb"),
        (small_backup(migrations=[["jobs", "9999_later"]]), "newer mobilityweb"),
        (small_backup(), "would destroy"),
    ],
    ids=["damaged", "truncated", "newer format", "newer schema", "installation in use"],
)
def test_a_restore_is_refused_before_anything_changes(team, tmp_path, content, reason):
    dataset = stub_dataset(team, "A")
    (tmp_path / "backup.tar").write_bytes(content)
    result = command_in_process("restore", tmp_path / "backup.tar")
    assert (result.returncode, reason in result.stderr) == (1, True), result.stderr
    assert team.project.assets.get().pk == dataset.pk
    assert not (settings.MEDIA_ROOT / "restored").exists()


def test_nothing_is_removed_while_a_backup_is_made(team):
    dataset, upload = make_dataset(team, csv_for("a")), team.upload("a")
    locked, done = threading.Event(), threading.Event()

    def hold():
        with backup_lock.exclusive():
            locked.set()
            done.wait()
        connection.close()

    threading.Thread(target=hold, daemon=True).start()
    locked.wait()
    try:
        with pytest.raises(ValidationError, match="backup is being made"):
            deletion.delete(dataset)
        deletion.release_uploads(type(upload).objects.filter(pk=upload.pk), even_unused=True)
        assert (settings.MEDIA_ROOT / upload.folder).exists()
    finally:
        done.set()
    eventually(lambda: deletion.free_space() or not (settings.MEDIA_ROOT / upload.folder).exists())
