"""Commit 6c64745 stored the entropy app's rows under the label `privacy`."""

from pathlib import Path

import psycopg
import pytest
from django.conf import settings

from mobilityweb.embedded import addresses, servers
from tests.web.product import command, up

pytestmark = pytest.mark.slow

BACKUP = Path(__file__).parents[1] / "released" / "6c64745.tar.xz"
MODELS = ["exposedperson", "exposedtrajectory"]
SCHEMA = """
    SELECT concat_ws(' ', table_name, ordinal_position, column_name, udt_name, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_name ~ '^(entropy|privacy)_'
    UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conname ~ '^(entropy|privacy)_'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE tablename ~ '^(entropy|privacy)_'
    UNION ALL SELECT relname FROM pg_class WHERE relname ~ '^(entropy|privacy)_'
    UNION ALL SELECT app || name FROM django_migrations WHERE app IN ('entropy', 'privacy')
    UNION ALL SELECT app_label || codename FROM auth_permission JOIN django_content_type t ON t.id = content_type_id
    WHERE app_label IN ('entropy', 'privacy')
    ORDER BY 1
"""


def query(home, sql):
    with psycopg.connect(
        host=str(addresses.socket_folder(home)), user=addresses.DATABASE, dbname=addresses.DATABASE
    ) as database:
        return database.execute(sql).fetchall()


def stored_rows(home, label):
    """The app's rows without `fold`, their next ids, and the ids of its content types and permissions."""
    rows = [query(home, f"SELECT to_jsonb(t) - 'fold' FROM {label}_{model} t ORDER BY id") for model in MODELS]
    next_ids = [query(home, f"SELECT last_value + is_called::int FROM {label}_{model}_id_seq") for model in MODELS]
    permissions = query(
        home,
        "SELECT t.id, p.id, codename FROM auth_permission p JOIN django_content_type t ON t.id = content_type_id "
        f"WHERE app_label = '{label}' ORDER BY p.id",
    )
    return rows, next_ids, permissions


def succeed(home, *arguments):
    result = command(home, *arguments)
    assert result.returncode == 0, result.stderr


def test_up_and_restore_move_everything_to_the_new_label_and_give_the_schema_of_a_new_database(site, tmp_path):
    new_schema = query(settings.HOME, SCHEMA)
    assert new_schema
    assert not [line for (line,) in new_schema if "privacy_" in line.replace("adopt_privacy_", "")]

    (upgraded := tmp_path / "upgraded").mkdir()
    with servers.running(upgraded):
        load = f"from mobilityweb import backups; backups.restore({str(BACKUP)!r}, {str(upgraded)!r})"
        succeed(upgraded, "manage", "shell", "-c", load)  # without migrating, as that commit left it
        before = stored_rows(upgraded, "privacy")
        rows, _, permissions = before
        assert all(rows)
        assert len(permissions) == 8
        with up(upgraded):
            assert stored_rows(upgraded, "entropy") == before
        assert query(upgraded, SCHEMA) == new_schema
        assert query(upgraded, "SELECT DISTINCT fold FROM entropy_exposedtrajectory") == [(0,)]

    (restored := tmp_path / "restored").mkdir()
    with servers.running(restored):
        succeed(restored, "restore", BACKUP)
        assert stored_rows(restored, "entropy") == before
        assert query(restored, SCHEMA) == new_schema
