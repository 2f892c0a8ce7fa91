import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0006_versions"),
        ("jobs", "0010_job_save_mapping"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="link",
            name="since",
            field=models.DateField(
                help_text="Of a data set: the first local day that the job read, if not all", null=True
            ),
        ),
        migrations.AddField(
            model_name="link",
            name="version",
            field=models.PositiveIntegerField(help_text="Of a data set: the one that the job read or made", null=True),
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=100)),
                ("text", models.TextField()),
                (
                    "due",
                    models.DateTimeField(
                        db_index=True, help_text="When to try next. Empty once sent or given up", null=True
                    ),
                ),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                (
                    "account",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="catalog.dataset"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("dataset", "key"), name="one_alert_a_key")],
            },
        ),
        migrations.RunSQL(
            "UPDATE jobs_link SET version = 1 WHERE asset_id IN (SELECT id FROM catalog_asset WHERE type = 'dataset')",
            migrations.RunSQL.noop,
        ),
    ]
