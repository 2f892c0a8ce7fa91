import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0008_restarts"),
        ("schedules", "0002_mailed"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="has_warnings",
            field=models.BooleanField(default=False, help_text="In its jobs' reports"),
        ),
        migrations.AddField(
            model_name="run",
            name="mail_error",
            field=models.TextField(blank=True, help_text="Why the last try to send it failed"),
        ),
        migrations.AddField(
            model_name="run",
            name="retry_of",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="retries", to="schedules.run"
            ),
        ),
        migrations.AddField(
            model_name="startedstep",
            name="is_kept",
            field=models.BooleanField(default=False, help_text="Its job is that of the run which this one tries again"),
        ),
        migrations.AlterField(
            model_name="startedstep",
            name="job",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="scheduled_steps", to="jobs.job"
            ),
        ),
    ]
