from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0009_erasure_found")]

    operations = [
        migrations.AddField(
            model_name="job",
            name="save_mapping",
            field=models.CharField(
                blank=True, db_default="", help_text="The name of the mapping that its success saves", max_length=200
            ),
        ),
    ]
