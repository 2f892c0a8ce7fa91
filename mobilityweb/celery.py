"""The Celery app. `python -m mobilityweb.celery ARGUMENTS` is `celery ARGUMENTS` that dies with its parent."""

import sys

from celery import Celery

from apps.core.processes import die_with_parent

app = Celery("mobilityweb")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()

if __name__ == "__main__":
    die_with_parent()
    app.start(sys.argv[1:])
