"""PostgreSQL dies while records are saved or read. The job goes on, and no file of the server keeps the records."""

from contextlib import closing, suppress
from uuid import uuid4

import psutil
import pyarrow as pa
import pytest
from django.conf import settings
from django.db import OperationalError, connection

from apps.catalog import bulk, records
from apps.core.connections import database_problem, direct_connection
from apps.jobs import runner
from tests.web.factories import HEADER, stub_job
from tests.web.product import command_in_process, eventually, has_exited
from tests.web.worker import sweep, wait_for_job


def files_holding(text, among=None):
    def holds(path):
        with suppress(FileNotFoundError):
            return text.encode() in path.read_bytes()

    return [path for path in among or (settings.HOME / "postgres" / "base").glob("*/[0-9]*") if holds(path)]


def flushed_files_holding(text):
    with direct_connection() as other:
        other.execute("CHECKPOINT")
    return files_holding(text)


def crash(pid):
    """The server takes the death of any of its processes for a crash: it kills the others, and recovers."""
    victim = psutil.Process(pid)
    assert victim.cwd() == str(settings.HOME / "postgres")
    checkpointer = next(each for each in victim.parent().children() if "checkpointer" in " ".join(each.cmdline()))
    victim.kill()
    eventually(lambda: has_exited(checkpointer) and not database_problem())


@pytest.mark.slow
def test_a_crash_while_an_import_saves_costs_one_try_and_leaves_no_records(team, monkeypatch):
    person, earlier = uuid4().hex, uuid4().hex
    text = HEADER + "".join(f"{person},2024-01-01T10:00Z,30.{number:04},-97.7\n" for number in range(6000))
    job = stub_job(team, "import-traces", {"file": team.upload(text)}, state="queued")
    read_batches, filled = records.read_batches, []

    def crashing(*arguments):
        while not filled:  # there are buffers to fill first
            yield from [*read_batches(*arguments)] * 4
            filled.extend(flushed_files_holding(person))
        crash(connection.connection.info.backend_pid)

    monkeypatch.setattr(records, "read_batches", crashing)
    with closing(direct_connection()) as other:
        other.execute(f"BEGIN; CREATE TABLE uncommitted AS SELECT '{earlier}'")
        [left] = flushed_files_holding(earlier)
        assert command_in_process("sign-in").returncode == 0  # every start clears what a crash has left
        assert files_holding(earlier) == [left]  # it is not left behind until its transaction has died
        runner.execute(job.pk)
    connection.close()
    connection.close_pool()
    monkeypatch.undo()
    runner.execute(job.pk)  # in place of the sweeper
    assert (wait_for_job(job).state, job.error, job.attempt) == ("succeeded", "", 2)
    assert job.outputs[0].asset.dataset.records == 6000
    eventually(lambda: sweep() or not files_holding(person, filled))
    eventually(lambda: team.visitor.get("/health/").is_success)

    # Neither can tell while some other table is being changed.
    eventually(lambda: f"/{left.name}\n" in command_in_process("doctor").stdout.partition("FAULT")[2])
    eventually(lambda: command_in_process("sign-in") and not files_holding(earlier))


def test_a_read_that_breaks_off_is_a_lost_database(database, tmp_path):
    query = "SELECT row = 5000 AND pg_terminate_backend(pg_backend_pid()) AS ends FROM generate_series(1, 9000) AS row"
    with pytest.raises(OperationalError):
        bulk.copy_out(query, pa.schema({"ends": pa.bool_()}), tmp_path / "rows.parquet")
