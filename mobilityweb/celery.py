"""The Celery app. `python -m mobilityweb.celery ARGUMENTS` is `celery ARGUMENTS` that dies with its parent."""

import os
import sys
import warnings

from celery import Celery
from celery.exceptions import SecurityWarning

from apps.core.processes import die_with_parent, reduce_gc_overhead

# Celery puts the current folder first on the path, where an analyst's own `ml.py` would shadow ours.
path_before = sys.path.copy()
app = Celery("mobilityweb")
sys.path[:] = path_before
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()

if __name__ == "__main__":
    die_with_parent()
    reduce_gc_overhead()
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # they would load every page's code
    # Celery frowns on root for fear of pickled messages, and ours are JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app.start(sys.argv[1:])
