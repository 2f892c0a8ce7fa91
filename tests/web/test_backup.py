import gzip
import json
import shutil
import tarfile
import threading
from contextlib import contextmanager

import psycopg
import pytest
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import connection

from apps.catalog import backup_lock, pending_tables
from apps.jobs import deletion
from mobilityweb import backups
from mobilityweb.embedded import addresses, servers
from mobilityweb.home import StartError
from tests.web.factories import csv_for, make_dataset, stub_dataset
from tests.web.product import TIMEOUT, command, eventually, run, service, up
from tests.web.team import Visitor

# Of each asset: what its row says, and the digest of what a job would be given.
DIGESTS = """
import json, tempfile
from pathlib import Path
from apps.catalog import records, storage
from apps.catalog.models import Asset, Dataset
found = {}
for asset in Asset.objects.filter(deleted=None):
    with tempfile.TemporaryDirectory() as folder:
        storage.fetch(asset.folder, asset.files, Path(folder))
        if asset.type == "dataset":
            records.export(Dataset.objects.get(pk=asset.pk), Path(folder))
        found[asset.name] = [asset.type, asset.digest, storage.digest(Path(folder))]
print(json.dumps(found))
"""


def digests(home, **variables):
    result = command(home, "manage", "shell", "--no-imports", "-c", DIGESTS, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def saving(home):
    """Holds a draft as a save does. A backup that waited for it would outlast this connection."""
    name = f"{pending_tables.PREFIX}held"
    with psycopg.connect(host=str(addresses.socket_folder(home)), user=addresses.DATABASE) as other:
        other.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [name])
        other.execute(f"CREATE TABLE {name} (); SET idle_in_transaction_session_timeout = '{TIMEOUT}s'")
        other.commit()
        other.execute(f"LOCK TABLE {name}")
        yield


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """Of an installation that has been wiped since."""
    folder = tmp_path_factory.mktemp("backup")
    home, archive = tmp_path_factory.mktemp("home"), folder / "all.tar"
    with servers.running(home):  # or each command would start and stop them
        run(home, "simulate-city", "--people", 12, "--days", 35, "--name", "town")
        training = run(home, "train-linker", "--dataset", "town checkins", "--method", "counts", "--name", "linker")
        before = digests(home)
        with saving(home):
            result = command(home, "backup", archive)
        assert (result.returncode, "5 assets" in result.stdout, archive.stat().st_mode & 0o077) == (0, True, 0), result
        assert "exists already" in command(home, "backup", archive).stderr

        (lost := next(home.rglob("results/*/predictions.csv"))).unlink()
        for arguments in (["doctor"], ["backup", folder / "lacking.tar"]):
            result = command(home, *arguments)
            assert (result.returncode, lost.name in result.stdout + result.stderr) == (1, True)
    shutil.rmtree(home)
    return archive, before, training


def test_every_asset_comes_back_with_its_digest_and_works(backup, tmp_path):
    archive, before, training = backup
    with servers.running(tmp_path):
        with up(tmp_path):  # a first start leaves a schema and an owner
            eventually(lambda: "Every queue has a worker" in command(tmp_path, "doctor").stdout)
            assert "Stop it" in command(tmp_path, "restore", archive).stderr
        (packed := archive.with_suffix(".tar.gz")).write_bytes(gzip.compress(archive.read_bytes(), 1))
        result = command(tmp_path, "restore", packed)
        assert result.returncode == 0, result.stderr
        assert digests(tmp_path) == before
        assert {type for type, *_ in before.values()} == {"dataset", "zones", "model"}

        with service(tmp_path, "web", "--port", "0"):
            link = command(tmp_path, "sign-in").stdout.strip()
            visitor = Visitor(link.partition("/sign-in/")[0])
            visitor.get(link)
            assert f"{training['metrics']['acc_at_1']:.1%}" in visitor.get(f"/jobs/{training['id']}/").text
            assert visitor.get(f"/jobs/{training['id']}/files/predictions.csv").text.count("\n") > 10
        assert run(tmp_path, "simulate-city", "--people", 3, "--days", 2)["id"] == training["id"] + 1


def test_a_damaged_backup_or_a_used_installation_is_refused_before_anything_changes(backup, team, tmp_path):
    whole, dataset = backup[0].read_bytes(), stub_dataset(team, "A")
    with tarfile.open(backup[0]) as archive:
        place = archive.getmember("database.dump").offset_data + 100
        stored = next(name for name in archive.getnames() if name.startswith("files/"))
    refused = {
        "database.dump is damaged": whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        "not a whole backup": whole[: len(whole) // 2],
        "newer mobilityweb": whole.replace(b'{\n "format": 1,\n "version"', b'{\n "format": 9,\n "version"'),
        "a restore would destroy": whole,
    }
    for message, content in refused.items():
        (file := tmp_path / "backup.tar").write_bytes(content)
        with pytest.raises(StartError, match=message):
            backups.restore(file, tmp_path)
    assert team.project.assets.get().pk == dataset.pk
    assert not (settings.HOME / stored).exists()


def test_nothing_is_removed_while_a_backup_is_made(team):
    dataset, upload = make_dataset(team, csv_for("a")), team.upload("a")
    holding, done = threading.Event(), threading.Event()

    def hold():
        with backup_lock.exclusive():
            holding.set()
            done.wait()
        connection.close()

    threading.Thread(target=hold, daemon=True).start()
    holding.wait()
    try:
        with pytest.raises(ValidationError, match="A backup is being made"):
            deletion.delete(dataset)
        deletion.release_uploads(type(upload).objects.filter(pk=upload.pk), even_unused=True)
        assert (settings.MEDIA_ROOT / upload.folder).exists()
    finally:
        done.set()
    eventually(lambda: deletion.free_space() or not (settings.MEDIA_ROOT / upload.folder).exists())
