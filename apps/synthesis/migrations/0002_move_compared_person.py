from django.db import migrations


class Migration(migrations.Migration):
    """Hands the table, with its rows, to the app `evaluation`."""

    dependencies = [("synthesis", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("ComparedPerson")],
            database_operations=[migrations.AlterModelTable("ComparedPerson", "evaluation_comparedperson")],
        )
    ]
