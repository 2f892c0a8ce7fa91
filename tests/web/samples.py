from contextlib import suppress
from functools import cache

import pyarrow.parquet as pq
from django.conf import settings
from django.db import ProgrammingError, connection
from django.utils import timezone

from apps.jobs.models import Erasure, Job
from ml.simulation.city import simulate
from ml.simulation.parameters import CityParameters
from tests.web.product import eventually

SMALL_CITY = {"people": 3, "days": 2}
SLOW_CITY = {"people": 150, "days": 42}  # seconds of work, so a test can catch its process


@cache
def city():
    return simulate(CityParameters(people=12, days=35, seed=1))


def checkins_csv(rename=lambda person: person):
    records = city().checkins.records
    columns = {
        "person": "user_id",
        "instant": "timestamp",
        "latitude": "latitude",
        "longitude": "longitude",
        "venue": "venue_id",
    }
    return (
        records.assign(person=records["person"].map(rename))[list(columns)].rename(columns=columns).to_csv(index=False)
    )


def everything_stored():
    """Every row of every table, and every file outside the servers' own folders, as one text."""
    texts = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            with suppress(ProgrammingError):  # a table that has just been dropped or renamed
                cursor.execute(f"SELECT string_agg(whole::text, ' ') FROM {table} AS whole")
                texts.append(cursor.fetchone()[0] or "")
    for folder in ("files", "cache", "scratch", "incoming"):
        for path in (settings.HOME / folder).rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                is_table = path.suffix == ".parquet" and folder in ("files", "cache")
                texts += [str(path), str(pq.read_table(path).to_pydict() if is_table else path.read_bytes())]
    return "\n".join(texts)


def finished(erasure):
    eventually(Erasure.objects.filter(pk=erasure.pk, ended__isnull=False).exists)
    erasure.refresh_from_db()
    assert not erasure.error
    return erasure


def unsent(team, **fields):
    """A job that no worker has heard of."""
    fields = {"heartbeat": timezone.now(), "parameters": CityParameters(**SMALL_CITY).model_dump()} | fields
    return Job.objects.create(project=team.project, kind="simulate-city", **fields)
