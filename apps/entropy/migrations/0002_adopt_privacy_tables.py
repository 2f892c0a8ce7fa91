"""Older versions stored this app's rows, content types and migrations under the label `privacy`.

The rows are copied into the tables of 0001. Renaming the old tables would leave their indexes, constraints and
sequences with other names than a new database has.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.recorder import MigrationRecorder


def adopt_privacy_tables(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    connection = schema_editor.connection
    old_migrations = MigrationRecorder(connection).migration_qs.filter(app="privacy")
    if not old_migrations.exists():
        return
    with connection.cursor() as cursor:
        for model in ("exposedperson", "exposedtrajectory"):
            old, new = f"privacy_{model}", f"entropy_{model}"
            # The old table may lack `fold`, which then takes its default.
            description = connection.introspection.get_table_description(cursor, old)
            columns = ", ".join(schema_editor.quote_name(column.name) for column in description)
            cursor.execute(f"INSERT INTO {new} ({columns}) SELECT {columns} FROM {old}")
            cursor.execute(
                "SELECT setval(pg_get_serial_sequence(%s, 'id'), nextval(pg_get_serial_sequence(%s, 'id')), false)",
                [new, old],
            )
            cursor.execute(f"DROP TABLE {old}")
    # Permissions, and whoever holds them, follow their content type.
    apps.get_model("contenttypes", "ContentType").objects.filter(app_label="privacy").update(app_label="entropy")
    old_migrations.delete()


class Migration(migrations.Migration):
    dependencies = [("entropy", "0001_initial"), ("contenttypes", "0002_remove_content_type_name")]

    operations = [migrations.RunPython(adopt_privacy_tables, migrations.RunPython.noop)]
