"""Assets and jobs for tests whose subject is not the job that would make them.

`make_*` stores real content. `stub_*` stores only the rows, which is enough to be listed, chosen or deleted.
"""

import io
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from apps.catalog import storage
from apps.catalog.models import Dataset, SavedModel, ZoneSet
from apps.catalog.publishing import keep_provenance, publish, publish_dataset, publish_model
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds
from ml.simulation.parameters import CityParameters
from ml.traces.provenance import ALIASES_FILE, DEFAULT_SEGMENTATION, Provenance
from ml.traces.records import Traces
from ml.traces.zones import Polygons
from tests.ml.pmt.embeddings.factories import town, write_and_read
from tests.web.samples import SMALL_CITY

HEADER = "user_id,timestamp,latitude,longitude\n"


def csv_for(*people):
    """One record for each person, all at the same time and place."""
    return HEADER + "".join(f"{person},2024-01-01T10:00Z,30.1,-97.7\n" for person in people)


def make_dataset(team, text, name="traces"):
    """A data set with the records of this CSV, whose times state their offset."""
    records = pd.read_csv(io.StringIO(text), dtype={"user_id": str, "venue_id": str})
    records = records.rename(columns={"user_id": "person", "timestamp": "instant", "venue_id": "venue"})
    records["instant"] = pd.to_datetime(records["instant"], utc=True, format="ISO8601")
    with TemporaryDirectory() as folder, transaction.atomic():
        Traces(records, "UTC").write(source := Path(folder) / "source")
        return publish_dataset(team.project, name, source)


def make_zone_set(team, zones):
    with TemporaryDirectory() as folder, transaction.atomic():
        Polygons(zones, "simulated").write(source := Path(folder) / "source")
        return publish(ZoneSet, team.project, "zones", source, storage.new_folder())


def make_prepared_dataset(team, source, text):
    """A data set whose lineage says that `prepare` made it from `source`."""
    stub_job(team, "prepare", {"dataset": source}, outputs={"dataset": (dataset := make_dataset(team, text))})
    return dataset


def make_embedding_model(project, side=12, embeddings=None):
    """A model that holds only embeddings of zones, whose similarities are known."""
    with TemporaryDirectory() as name, transaction.atomic():
        write_and_read(folder := Path(name), *(embeddings or town(side)))
        (folder / "model" / "model.json").write_text('{"type": "pmt"}')
        return publish_model(project, "Known embeddings", folder / "model", storage.new_folder())


@transaction.atomic
def stub_dataset(team, name, people=5):
    return Dataset.create_named(team.project, name, timezone="UTC", origin="observed", people=people, records=people)


def stub_generated_dataset(team, name, parts=("train", "control")):
    """A generated data set whose model had one person in each of these parts."""
    copy, table = stub_dataset(team, name), pd.DataFrame({"person": parts, "part": parts, "fingerprint": 0})
    with TemporaryDirectory() as folder:
        Provenance("Markov chain", table, None, DEFAULT_SEGMENTATION).write(Path(folder))
        keep_provenance(copy, Path(folder), storage.new_folder())
    copy.origin = "generated"
    copy.save()
    return copy


@transaction.atomic
def stub_model(team, name="Stub model", method="counts"):
    return SavedModel.create_named(team.project, name, method=method)


@transaction.atomic
def stub_job(team, kind="train-linker", inputs=None, metrics=None, state="succeeded", outputs=None, **settings):
    """A job that no worker is told of, with the figures that a test needs."""
    job = team.project.jobs.create(
        kind=kind,
        parameters=all_kinds()[kind].schema(**settings).model_dump(mode="json"),
        version="1",
        state=state,
        metrics=metrics or {},
        cleared="it is a stub",
        heartbeat=timezone.now() + timedelta(days=1),
        ended=None if state in Job.ACTIVE else timezone.now(),
    )
    for is_output, assets in [(False, inputs), (True, outputs)]:
        for role, asset in (assets or {}).items():
            job.links.create(role=role, asset=asset, digest=asset.digest, is_output=is_output)
    return job


def stub_trained_model(team, dataset):
    """A model whose lineage says that it was trained on `dataset`."""
    stub_job(team, inputs={"dataset": dataset}, outputs={"model": (model := stub_model(team))})
    return model


def unsent_job(team, **fields):
    """A small simulation that can run, and that no worker has been told of."""
    fields = {"heartbeat": timezone.now(), "parameters": CityParameters(**SMALL_CITY).model_dump()} | fields
    return Job.objects.create(project=team.project, kind="simulate-city", **fields)


def output_of(job):
    """The job's first output, as an instance of its own class."""
    asset = job.outputs[0].asset
    return asset.subclass.objects.get(pk=asset.pk)


def outputs_by_role(job):
    return {link.role: link.asset for link in job.outputs}


def aliases_of(dataset):
    """The generated id of each real person."""
    with default_storage.open(f"{dataset.folder}/{ALIASES_FILE}") as file:
        return pd.read_parquet(file).set_index("person")["alias"]
