"""The demo: a simulated city, a linker trained on it, and its anonymous week linked. All are ordinary jobs."""

import threading
import time
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection

from apps.accounts.models import Account, Project
from apps.accounts.owner import ensure_owner
from apps.catalog.models import Asset
from apps.jobs.models import Job
from apps.jobs.registry import Kind
from apps.jobs.submit import submit
from apps.linking.kinds import LINK, TRAIN_LINKER
from apps.synthesis.kinds import SIMULATE_CITY

DONE_MARKER = "demo-made"
EPOCHS = 12  # so that an analyst's first training does not wait long behind this one


class Abandoned(Exception):
    """A step failed or was cancelled. Its page says so."""


def start_demo() -> None:
    """Make the demo in the background, once. After an interruption it goes on from the step it had reached."""
    owner = ensure_owner()
    project = Project.objects.visible_to(owner).first()
    if project and project.is_editable_by(owner) and not (settings.HOME / DONE_MARKER).exists():
        threading.Thread(target=_make, args=(owner, project), daemon=True).start()


def _make(owner: Account, project: Project) -> None:
    def step(kind: Kind, inputs: dict[str, Asset], parameters: dict[str, Any]) -> dict[str, Asset]:
        earlier = project.jobs.filter(kind=kind.name)
        for asset in inputs.values():
            earlier = earlier.filter(links__asset=asset)
        job = earlier.last() or submit(owner, project, kind, inputs, parameters)
        while job.is_active:
            time.sleep(0.3)
            job.refresh_from_db()
        if job.state != Job.State.SUCCEEDED:
            raise Abandoned
        return {link.role: link.asset for link in job.outputs}

    try:
        with suppress(Abandoned):
            city = step(SIMULATE_CITY, {}, {})
            trained = step(TRAIN_LINKER, {"dataset": city["checkins"]}, {"epochs": EPOCHS})
            step(LINK, {"model": trained["model"], "dataset": city["anonymous"]}, {})
        (settings.HOME / DONE_MARKER).touch()
    except DatabaseError:
        pass  # the servers are stopping
    finally:
        connection.close()
