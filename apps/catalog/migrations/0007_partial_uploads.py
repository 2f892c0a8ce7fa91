import shutil
import uuid
from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def discard_unfinished(apps: Any, schema_editor: Any) -> None:
    """They lay on the web process's disk, where nothing would remove them any more."""
    shutil.rmtree(settings.HOME / "incoming", ignore_errors=True)


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_ended_access"),
        ("catalog", "0006_versions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PartialUpload",
            fields=[
                ("key", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("length", models.BigIntegerField()),
                ("offset", models.BigIntegerField(default=0)),
                (
                    "chunks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, help_text="Their names in storage", size=None
                    ),
                ),
                ("updated", models.DateTimeField(auto_now=True)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="partial_uploads",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.RunPython(discard_unfinished, migrations.RunPython.noop),
    ]
