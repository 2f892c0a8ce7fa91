import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0003_job_follows"),
    ]

    operations = [
        migrations.CreateModel(
            name="ExposedPerson",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("entropy_bits", models.FloatField(null=True)),
                ("conditional_bits", models.FloatField(null=True)),
                ("given_away_bits", models.FloatField(null=True)),
                ("person", models.TextField()),
                ("scored", models.IntegerField()),
                ("visits", models.IntegerField()),
                ("zones", models.IntegerField()),
                ("random_bits", models.FloatField()),
                ("visit_bits", models.FloatField()),
                ("sequence_bits", models.FloatField(null=True)),
                ("predictability", models.FloatField(null=True)),
                ("singled_out_1", models.FloatField(null=True)),
                ("singled_out_2", models.FloatField(null=True)),
                ("singled_out_3", models.FloatField(null=True)),
                ("singled_out_4", models.FloatField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="exposed_people", to="jobs.job"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ExposedTrajectory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("entropy_bits", models.FloatField(null=True)),
                ("conditional_bits", models.FloatField(null=True)),
                ("given_away_bits", models.FloatField(null=True)),
                ("trajectory", models.TextField()),
                ("person", models.TextField(null=True)),
                ("ratio", models.FloatField(null=True)),
                ("reason", models.TextField(help_text="Why it has no score; empty if it has one")),
                ("started", models.TextField(help_text="Local")),
                ("origin", models.TextField(null=True)),
                ("destination", models.TextField(null=True)),
                ("records", models.IntegerField()),
                ("steps", models.IntegerField()),
                ("revealed", models.IntegerField()),
                ("early_arrivals", models.IntegerField()),
                ("waypoints", models.IntegerField()),
                ("lone_steps", models.IntegerField()),
                ("unseen_steps", models.IntegerField()),
                ("fold", models.IntegerField(db_default=0, help_text="Which of the job's chains scored it")),
                ("states", django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None)),
                ("shown", django.contrib.postgres.fields.ArrayField(base_field=models.BooleanField(), size=None)),
                (
                    "levels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.FloatField(),
                        help_text="The threshold below which it is a waypoint",
                        size=None,
                    ),
                ),
                ("minutes", django.contrib.postgres.fields.ArrayField(base_field=models.FloatField(), size=None)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="exposed_trajectories", to="jobs.job"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
