import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    """The table comes from the app `synthesis`, so only Django's state changes here."""

    dependencies = [("synthesis", "0002_move_compared_person")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="ComparedPerson",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("person", models.TextField()),
                        ("real_records", models.IntegerField()),
                        ("synthetic_records", models.IntegerField()),
                        ("scored", models.FloatField(help_text="The divergence of their places by hour, in bits")),
                        ("floor", models.FloatField()),
                        ("markov", models.FloatField()),
                        (
                            "portrait",
                            models.TextField(help_text="JSON: each side's tracks, and its counts by place and hour"),
                        ),
                        (
                            "job",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="compared_people",
                                to="jobs.job",
                            ),
                        ),
                    ],
                ),
            ]
        )
    ]
