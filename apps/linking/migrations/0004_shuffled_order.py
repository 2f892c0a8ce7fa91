import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0011_versions"),
        ("linking", "0003_linked_person"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="linkedtrajectory",
            index=models.Index(
                models.F("job"), django.db.models.functions.text.MD5("trajectory"), name="linked_trajectory_shuffled"
            ),
        ),
    ]
