from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("privacy", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="exposedtrajectory",
            name="fold",
            field=models.IntegerField(db_default=0, help_text="Which of the job's chains scored it"),
        ),
    ]
