import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial"), ("linking", "0002_strangers_and_reasons")]

    operations = [
        migrations.CreateModel(
            name="LinkedPerson",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("person", models.TextField()),
                ("why_not_assessed", models.TextField(null=True)),
                ("records", models.IntegerField(help_text="In the data set")),
                ("pooled_records", models.IntegerField()),
                ("candidate", models.TextField(null=True)),
                ("margin", models.FloatField(help_text="Over the next candidate, in log-likelihood", null=True)),
                ("rank", models.IntegerField(help_text="Of the person themselves, from 1", null=True)),
                ("counts_candidate", models.TextField(null=True)),
                ("counts_rank", models.IntegerField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="linked_people", to="jobs.job"
                    ),
                ),
            ],
        ),
    ]
