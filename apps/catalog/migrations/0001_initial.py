import django.contrib.gis.db.models.fields
import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Asset",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("type", models.CharField(max_length=20)),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True, max_length=5000)),
                (
                    "digest",
                    models.CharField(help_text="SHA-256 of the files that it was published from", max_length=64),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("folder", models.CharField(blank=True, help_text="Where its files lie in storage", max_length=100)),
                (
                    "files",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, size=None),
                ),
                (
                    "stored_bytes",
                    models.BigIntegerField(default=0, help_text="Of its rows, their indexes and its files"),
                ),
                (
                    "deleted",
                    models.DateTimeField(
                        help_text="From then on only this row is left, to keep lineage whole", null=True
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="assets", to="accounts.project"
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "asset_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="catalog.asset",
                    ),
                ),
                ("timezone", models.CharField(max_length=64)),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("observed", "Observed"),
                            ("simulated", "Simulated"),
                            ("generated", "Generated"),
                            ("imputed", "Imputed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("records", models.BigIntegerField(default=0)),
                ("people", models.BigIntegerField(default=0)),
                ("venues", models.BigIntegerField(default=0)),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("profile", models.JSONField(help_text="The figures of its page, unless it has no records", null=True)),
                (
                    "bounds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.FloatField(),
                        default=list,
                        help_text="West, south, east, north of the bulk of it",
                        size=None,
                    ),
                ),
                (
                    "density_peaks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        default=list,
                        help_text="The fullest cell at each zoom",
                        size=None,
                    ),
                ),
            ],
            options={
                "verbose_name": "data set",
            },
            bases=("catalog.asset",),
        ),
        migrations.CreateModel(
            name="SavedModel",
            fields=[
                (
                    "asset_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="catalog.asset",
                    ),
                ),
                ("method", models.CharField(help_text="The stored type, which picks the loader", max_length=40)),
                (
                    "erased_people",
                    models.PositiveIntegerField(default=0, help_text="People it learnt from who were erased since"),
                ),
            ],
            options={
                "verbose_name": "model",
            },
            bases=("catalog.asset",),
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "asset_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="catalog.asset",
                    ),
                ),
            ],
            options={
                "verbose_name": "file",
            },
            bases=("catalog.asset",),
        ),
        migrations.CreateModel(
            name="ZoneSet",
            fields=[
                (
                    "asset_ptr",
                    models.OneToOneField(
                        auto_created=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                        to="catalog.asset",
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("observed", "Observed"),
                            ("simulated", "Simulated"),
                            ("generated", "Generated"),
                            ("imputed", "Imputed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("size", models.IntegerField()),
                ("bounds", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                ("ranges", models.JSONField(help_text="The least and the greatest value of each numeric attribute")),
            ],
            options={
                "verbose_name": "zone set",
            },
            bases=("catalog.asset",),
        ),
        migrations.CreateModel(
            name="Zone",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.TextField()),
                ("shape", django.contrib.gis.db.models.fields.MultiPolygonField(srid=4326)),
                ("attributes", models.JSONField()),
                (
                    "zone_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="zones", to="catalog.zoneset"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="asset",
            constraint=models.UniqueConstraint(
                condition=models.Q(("deleted", None)), fields=("project", "type", "name"), name="asset_names_are_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="zone",
            constraint=models.UniqueConstraint(fields=("zone_set", "code"), name="zone_codes_are_unique"),
        ),
    ]
