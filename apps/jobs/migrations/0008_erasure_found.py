from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_released_people")]
    operations = [
        migrations.AddField(
            model_name="erasure",
            name="found",
            field=models.BooleanField(help_text="Whether any row had the id. Set with the changes", null=True),
        )
    ]
