import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    """`upgrading.store_as_files` then gives each data set its file and its first version, which takes the whole schema."""

    dependencies = [
        ("catalog", "0005_filled_records"),
    ]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="erased",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                default=list,
                help_text="Digests of the ids that no delivery may bring back",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="dataset",
            name="version",
            field=models.PositiveIntegerField(
                default=1, help_text="0 until an upgrade has stored its records as a file"
            ),
        ),
        migrations.CreateModel(
            name="Day",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("date", models.DateField()),
                ("records", models.BigIntegerField()),
                ("people", models.BigIntegerField()),
                ("new", models.BigIntegerField()),
                ("returning", models.BigIntegerField()),
                ("lost", models.BigIntegerField()),
                ("accuracy", models.FloatField(null=True)),
                ("expected_people", models.BigIntegerField(null=True)),
                ("expected_records", models.BigIntegerField(null=True)),
                ("flag", models.CharField(blank=True, max_length=10)),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="days", to="catalog.dataset"
                    ),
                ),
            ],
            options={
                "ordering": ["date"],
                "constraints": [models.UniqueConstraint(fields=("dataset", "date"), name="one_row_a_day")],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField(help_text="Of the version that added it")),
                ("folder", models.CharField(help_text="Where its file lies in storage", max_length=100)),
                ("digest", models.CharField(max_length=64)),
                ("stored_bytes", models.BigIntegerField()),
                ("days", models.JSONField(help_text="Its number of rows, by local day")),
                (
                    "source",
                    models.CharField(
                        blank=True, help_text="A digest of its files' names, which may hold ids", max_length=64
                    ),
                ),
                (
                    "replaces",
                    models.PositiveIntegerField(help_text="The number of the delivery that it corrects", null=True),
                ),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="catalog.dataset"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "ordering": ["number"],
                "constraints": [models.UniqueConstraint(fields=("dataset", "number"), name="deliveries_are_numbered")],
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "deliveries",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.PositiveIntegerField(), help_text="Their numbers", size=None
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("records", models.BigIntegerField()),
                ("people", models.BigIntegerField()),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                (
                    "dataset",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="catalog.dataset"
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
                "constraints": [models.UniqueConstraint(fields=("dataset", "number"), name="versions_are_numbered")],
            },
        ),
        migrations.RunSQL("UPDATE catalog_dataset SET version = 0", migrations.RunSQL.noop),
    ]
