from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models


class Migration(migrations.Migration):
    """The next migration has every data set measured again, which fills these fields."""

    dependencies = [("catalog", "0004_storage_mark")]
    operations = [
        migrations.AlterField(
            "dataset", "records", models.BigIntegerField(default=0, help_text="Without the filled ones")
        ),
        migrations.AddField(
            "dataset", "filled_records", models.BigIntegerField(default=0, help_text="That a model filled in")
        ),
        migrations.AddField("dataset", "density_peaks_with_filled", ArrayField(models.BigIntegerField(), default=list)),
    ]
