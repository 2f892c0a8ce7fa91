"""Assets and jobs that are made in this process, for tests whose subject is not the job that would make them."""

import io
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from django.db import transaction
from django.utils import timezone

from apps.catalog import storage
from apps.catalog.models import Dataset, SavedModel, ZoneSet
from apps.catalog.publishing import keep_provenance, publish, publish_dataset
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds
from ml.traces.provenance import DEFAULT_SEGMENTATION, Provenance
from ml.traces.records import Traces
from ml.traces.zones import Polygons

HEADER = "user_id,timestamp,latitude,longitude\n"


def rows(*people):
    return HEADER + "".join(f"{person},2024-01-01T10:00Z,30.1,-97.7\n" for person in people)


def published(team, text, name="traces"):
    """A data set with the records of this CSV, whose times state their offset."""
    records = pd.read_csv(io.StringIO(text), dtype={"user_id": str, "venue_id": str})
    records = records.rename(columns={"user_id": "person", "timestamp": "instant", "venue_id": "venue"})
    records["instant"] = pd.to_datetime(records["instant"], utc=True, format="ISO8601")
    with TemporaryDirectory() as folder, transaction.atomic():
        Traces(records, "UTC").write(source := Path(folder) / "source")
        return publish_dataset(team.project, name, source)


def published_zones(team, zones):
    with TemporaryDirectory() as folder, transaction.atomic():
        Polygons(zones, "simulated").write(source := Path(folder) / "source")
        return publish(ZoneSet, team.project, "zones", source, storage.new_folder())


@transaction.atomic
def bare_dataset(team, name, people=5):
    """Enough to be chosen, for a job that no worker will see."""
    return Dataset.create_named(team.project, name, timezone="UTC", origin="observed", people=people, records=people)


def bare_copy(team, name, parts=("train", "control")):
    """A generated data set whose model had one person in each of these parts."""
    copy, table = bare_dataset(team, name), pd.DataFrame({"person": parts, "part": parts, "fingerprint": 0})
    with TemporaryDirectory() as folder:
        Provenance("Markov chain", table, None, DEFAULT_SEGMENTATION).write(Path(folder))
        keep_provenance(copy, Path(folder), storage.new_folder())
    copy.origin = "generated"
    copy.save()
    return copy


@transaction.atomic
def bare_model(team, name="Bare model", method="counts"):
    return SavedModel.create_named(team.project, name, method=method)


@transaction.atomic
def planted(team, kind="train-linker", inputs=None, metrics=None, state="succeeded", outputs=None, **settings):
    """A job that no worker is told of, with the figures that a test needs."""
    job = team.project.jobs.create(
        kind=kind,
        parameters=all_kinds()[kind].parameters(**settings).model_dump(mode="json"),
        version="1",
        state=state,
        metrics=metrics or {},
        cleared="it was planted",
        heartbeat=timezone.now() + timedelta(days=1),
        ended=None if state in Job.ACTIVE else timezone.now(),
    )
    for is_output, assets in [(False, inputs), (True, outputs)]:
        for role, asset in (assets or {}).items():
            job.links.create(role=role, asset=asset, digest=asset.digest, is_output=is_output)
    return job
