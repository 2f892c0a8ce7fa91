from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_administrators"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="closed_projects",
            field=models.ManyToManyField(
                help_text="Those that its account has left since. Coming back does not open them",
                related_name="+",
                to="accounts.project",
            ),
        ),
    ]
