from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("jobs", "0008_restarts")]
    operations = [
        migrations.AddField(
            model_name="erasure",
            name="found",
            field=models.BooleanField(help_text="Whether any row had the id. Set with the changes", null=True),
        ),
        migrations.AddField(
            model_name="erasure",
            name="left",
            field=models.ManyToManyField(
                help_text="Data sets that have the id, but were not chosen", related_name="+", to="catalog.asset"
            ),
        ),
    ]
