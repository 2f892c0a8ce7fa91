import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="LinkedTrajectory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("trajectory", models.TextField()),
                ("person", models.TextField(help_text="Who really left it, where that is known", null=True)),
                ("started", models.DateTimeField()),
                ("ended", models.DateTimeField()),
                ("length", models.IntegerField()),
                ("rank", models.IntegerField(help_text="Of the true person, from 1", null=True)),
                ("candidate", models.TextField()),
                ("probability", models.FloatField()),
                ("candidates", django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None)),
                ("probabilities", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                ("counts_rank", models.IntegerField(null=True)),
                ("counts_candidate", models.TextField()),
                ("counts_probability", models.FloatField()),
                ("component", models.IntegerField(null=True)),
                ("x", models.FloatField(help_text="In the t-SNE of z2, which takes a sample", null=True)),
                ("y", models.FloatField(null=True)),
                ("longitudes", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                ("latitudes", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                (
                    "times",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), help_text="Local", size=None
                    ),
                ),
                (
                    "venues",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(null=True), size=None),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="linked_trajectories", to="jobs.job"
                    ),
                ),
            ],
        ),
    ]
