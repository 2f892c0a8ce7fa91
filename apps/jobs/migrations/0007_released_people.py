from typing import Any

import django.db.models.deletion
from django.db import migrations, models

RECORD = """
    INSERT INTO jobs_releasedperson (digest, job_id)
    SELECT ('x' || encode(sha256(convert_to(ltrim(lower(id COLLATE "C"), '0'), 'UTF8')), 'hex'))::bit(64)::bigint, %s
    FROM catalog_owner_{dataset:d} ON CONFLICT DO NOTHING
"""


def record_people(apps: Any, schema_editor: Any) -> None:
    """Where a release's own data set is deleted, those that it was made from still tell its people."""
    named = apps.get_model("catalog", "Dataset").objects.filter(people__gt=0)
    for charge in apps.get_model("jobs", "Charge").objects.all():
        if not any(root.startswith("job ") for root in charge.roots):
            for dataset in named.filter(pk=charge.dataset_id) or named.filter(digest__in=charge.roots):
                schema_editor.execute(RECORD.format(dataset=dataset.pk), [charge.job_id])


class Migration(migrations.Migration):
    dependencies = [("catalog", "0004_storage_mark"), ("jobs", "0006_charge")]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="SHA-256 of all that was sent", max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("location", models.TextField()),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="ReleasedPerson",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "digest", "job_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("digest", models.BigIntegerField(help_text="Of their id")),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="released_people", to="jobs.job"
                    ),
                ),
            ],
        ),
        migrations.RunPython(record_people, migrations.RunPython.noop),
    ]
