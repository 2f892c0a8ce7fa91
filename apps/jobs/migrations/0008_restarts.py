from typing import Any

from django.db import migrations
from django.db.models import Q

RESTART = r"The job starts again from (its last checkpoint|the beginning)\.$"


def mark(apps: Any, schema_editor: Any) -> None:
    """`started` was the last attempt's. The first event is the nearest that is known of the first attempt's."""
    interrupted = Q(attempt__gt=1) | Q(attempt=1, started=None)  # the latter was queued again, as by this upgrade
    for job in apps.get_model("jobs", "Job").objects.filter(interrupted).only("pk"):
        for event in job.events.filter(data__message__regex=RESTART):
            event.data["restart"] = True
            event.save(update_fields=["data"])
        if first := job.events.filter(attempt=1).order_by("number").first():
            job.started = first.created
            job.save(update_fields=["started"])


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_released_people")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
