"""Each worker keeps a row that says what it serves and how its machine is doing."""

import logging
import shutil
import threading
import time
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now

from apps.jobs import machines
from apps.jobs.models import Worker
from ml import resources

REPORT_SECONDS = 5

logger = logging.getLogger(__name__)


def start_reporting(name: str, queues: list[str], slots: int) -> None:
    constant = {"place": machines.place(), "queues": queues, "slots": slots, "version": version("mobilityweb")}
    # Before the first job, since some cards admit one process at a time.
    faults = machines.gpu_faults() if "gpu" in queues else {}

    def report() -> None:
        while True:
            try:
                Worker.objects.update_or_create(name=name, defaults=constant | _machine_status(faults))
            except Exception as error:  # whatever it was, the next report must still be made
                logger.warning("%s could not report: %s", name, error)
            finally:
                connection.close()
            time.sleep(REPORT_SECONDS)

    threading.Thread(target=report, daemon=True).start()


def _machine_status(gpu_faults: dict[str, str]) -> dict[str, Any]:
    memory = resources.memory()
    return {
        "heartbeat": Now(),
        "cores": resources.cores(),
        "memory": memory.total,
        "memory_used": memory.used,
        "disk_free": shutil.disk_usage(settings.HOME).free,
        "gpus": [asdict(gpu) | {"problem": gpu_faults.get(gpu.uuid, "")} for gpu in machines.gpus()],
    }
