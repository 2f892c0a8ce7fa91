"""A cancelled runner frees its slot and leaves nothing behind, whatever it is doing."""

import threading
import time
from contextlib import contextmanager
from itertools import repeat
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.core.files.storage import FileSystemStorage
from django.db import OperationalError, connection

from apps.catalog import density, pending_tables, records, storage
from apps.jobs import runner, states, sweeper
from apps.jobs.limits import ResourceLimits
from apps.jobs.models import Job
from ml.cancelling import raise_if_cancelled
from ml.traces import records as stored_records
from ml.traces.profiling import measure
from tests.web.factories import csv_for, make_dataset, stub_job
from tests.web.product import TIMEOUT, eventually

ENDLESS_QUERY = "SELECT pg_sleep(3600)"


def stall_in_sql(stall, patch):
    def attach(dataset):
        with connection.cursor() as cursor:
            stall.begin(f"SELECT pg_cancel_backend({connection.connection.info.backend_pid})")
            cursor.execute(ENDLESS_QUERY)

    patch.setattr(records, "attach", attach)


def stall_in_copy(stall, patch):
    def batches(source, size):
        [batch] = stored_records.read_batches(source, size)
        yield from stall.forever(batch)

    patch.setattr(records, "read_batches", batches)


def stall_in_profiling(stall, patch):
    def chunks(source, *arguments):
        for _ in stall.forever():
            list(stored_records.read_batches(source))
        yield from ()

    patch.setattr(measure, "read_chunks", chunks)


def stall_in_duckdb(stall, patch):
    def count(database, **options):
        stall.begin(database.interrupt)
        database.execute("SELECT max(hash(i)) FROM range(1000000000000000) t(i)").fetchall()

    patch.setattr(density, "count", count)


def stall_in_storage(stall, patch):
    def save(self, name, content, save=FileSystemStorage._save):
        save(self, name, content)
        for _ in stall.forever():
            content.read()

    patch.setattr(FileSystemStorage, "_save", save)


def stall_in_staging(stall, patch):
    def fetch(folder, names, target):
        for _ in stall.forever():
            raise_if_cancelled()

    patch.setattr(storage, "fetch", fetch)


class Stall:
    """Work that would not end by itself. `release` ends it for a test that has failed."""

    def __init__(self):
        self.begun, self.released, self.undo = threading.Event(), threading.Event(), None

    def begin(self, undo=None):
        self.undo = undo
        self.begun.set()

    def forever(self, item=None):
        self.begin()
        for each in repeat(item):
            if self.released.wait(0.02):
                raise RuntimeError("Released")
            yield each

    def release(self):
        self.released.set()
        if callable(self.undo):
            self.undo()
        elif self.undo:
            with connection.cursor() as cursor:
                cursor.execute(self.undo)


@pytest.fixture
def stalled(team, monkeypatch):
    """Runs a job in this process up to a stall."""

    @contextmanager
    def run_until(install_stall):
        dataset = make_dataset(team, csv_for(*(f"{team.project.pk}-{n}" for n in (1, 1, 2))))
        job = stub_job(team, "prepare", {"dataset": dataset}, state="queued", min_records=2)
        install_stall(stall := Stall(), monkeypatch)

        def execute():
            runner.execute(job.pk, f"worker of {job.pk}")
            connection.close()

        (thread := threading.Thread(target=execute, daemon=True)).start()
        try:
            assert stall.begun.wait(TIMEOUT)
            yield SimpleNamespace(job=job, thread=thread)
            thread.join(TIMEOUT)
            assert not thread.is_alive()
        finally:
            if thread.is_alive():
                stall.release()
                thread.join()
        job.refresh_from_db()
        assert not list((settings.HOME / "scratch").glob(f"{job.pk}-1-*"))
        assert not any((settings.MEDIA_ROOT / folder).exists() for folder in job.output_folders(1).values())

    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.05)
    return run_until


def test_the_heartbeat_leaves_alone_a_runner_that_is_tidying_up_after_its_success(team, monkeypatch):
    broken = []
    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(runner, "release_uploads", lambda _: time.sleep(0.3))
    monkeypatch.setattr(states.Attempt, "break_locks", lambda attempt: broken.append(attempt))
    assert team.finish("export", {"dataset": make_dataset(team, csv_for("ada"))}).state == "succeeded"
    time.sleep(0.3)
    assert not broken


@pytest.mark.parametrize(
    "install_stall",
    [
        stall_in_sql,
        *(
            pytest.param(stall, marks=pytest.mark.slow)
            for stall in (stall_in_staging, stall_in_copy, stall_in_profiling, stall_in_duckdb, stall_in_storage)
        ),
    ],
)
def test_a_cancel_frees_the_slot(team, stalled, install_stall, monkeypatch):
    created, has_tables = [], install_stall not in (stall_in_staging, stall_in_storage)
    monkeypatch.setattr(
        pending_tables,
        "create",
        lambda *parts, create=pending_tables.create: created.append(create(*parts)) or created[-1],
    )
    with stalled(install_stall) as running:
        eventually(lambda: created or not has_tables)  # the figures are computed beside the load
        pending = {table.name for table in created} & set(connection.introspection.table_names())
        states.cancel(running.job.pk)
    assert (running.job.state, running.job.error, team.project.assets.count()) == ("cancelled", "", 1)
    assert bool(pending) == has_tables
    eventually(lambda: pending_tables.drop_abandoned() or pending.isdisjoint(connection.introspection.table_names()))


@pytest.mark.slow
def test_the_time_limit_covers_the_saving(team, stalled, monkeypatch):
    limits = ResourceLimits.of()
    monkeypatch.setattr(ResourceLimits, "of", lambda **_: limits)
    with stalled(stall_in_sql) as running:
        limits.minutes = 0
    assert (running.job.state, team.project.assets.count()) == ("failed", 1)
    assert "time limit" in running.job.error


def test_a_stopped_workers_statement_does_not_outlive_it(team):
    job = stub_job(team, "simulate-city", state="running")
    Job.objects.filter(pk=job.pk).update(worker=f"leaving {job.pk}", attempt=1)
    stall, errors = Stall(), []

    def save():
        try:
            with states.Attempt(job.pk, 1).atomic(), connection.cursor() as cursor:
                stall.begin(f"SELECT pg_cancel_backend({connection.connection.info.backend_pid})")
                cursor.execute(ENDLESS_QUERY)
        except OperationalError as error:
            errors.append(error)
        connection.close()

    (thread := threading.Thread(target=save, daemon=True)).start()
    assert stall.begun.wait(TIMEOUT)
    sweeper.release_workers([f"leaving {job.pk}"])
    states.cancel(job.pk)
    thread.join(TIMEOUT)
    try:
        assert errors
    finally:
        if thread.is_alive():
            stall.release()


@pytest.mark.slow
def test_the_bar_moves_while_a_data_set_is_saved_and_then_a_stall_has_no_time_left(stalled):
    with stalled(stall_in_sql) as running:
        row = Job.objects.filter(pk=running.job.pk)
        eventually(row.filter(progress__gt=1 - running.job.declaration.saving_share).exists)
        row.update(seconds_left=60)
        eventually(row.filter(seconds_left=None, stage="Saving the result", progress__lt=1).exists)
        states.cancel(running.job.pk)
