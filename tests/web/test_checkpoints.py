import io
from dataclasses import replace

import pytest
from django.conf import settings
from django.core.files.storage import default_storage
from django.utils import timezone

from apps.jobs import checkpoints, forkserver, registry, runner, states
from apps.jobs.models import Job
from tests.web.product import eventually

COUNTING = """
def count(parameters, out, reporter):
    earlier = reporter.last_checkpoint("count")
    for number in range(3):
        (out / "count").write_text(str(number))
        reporter.checkpoint(out / "count")
    return {"resumed_from": int(earlier.read_text()), "other": int(reporter.last_checkpoint("other") is not None)}
"""


@pytest.fixture
def job(team):
    """A job that no worker has heard of."""
    made = Job.objects.create(project=team.project, kind="simulate-city", parameters={}, heartbeat=timezone.now())
    yield made
    states.cancel(made.pk)


@pytest.fixture
def keep(tmp_path):
    def keep(attempt, text, name="count"):
        (tmp_path / name).write_text(text)
        attempt.keep_checkpoint(tmp_path / name)

    return keep


def folder_of(job):
    return settings.MEDIA_ROOT / checkpoints.ROOT / str(job.pk)


def stored(job):
    return sorted(path.read_text() for path in folder_of(job).rglob("*") if path.is_file())


def test_the_next_attempt_gets_the_last_checkpoint_and_beats_while_it_stores_its_own(job, keep, tmp_path, monkeypatch):
    first = states.claim(job.pk)
    keep(first, "6")
    keep(first, "7")
    assert stored(job) == ["7"]
    first.requeue()

    (tmp_path / "counting.py").write_text(COUNTING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(forkserver, "_server", None)  # a new one sees that path
    monkeypatch.setitem(registry._kinds, job.kind, replace(job.declaration, entry_point="counting:count", outputs=()))
    saved, save = [], default_storage.save

    def slow_save(name, content):
        before = Job.objects.get(pk=job.pk).heartbeat
        eventually(lambda: Job.objects.get(pk=job.pk).heartbeat > before, 20)
        saved.append(content.read())
        return save(name, content)

    monkeypatch.setattr(default_storage, "save", slow_save)
    runner.execute(job.pk)
    job.refresh_from_db()
    assert (job.error, job.metrics, job.files) == ("", {"resumed_from": 7, "other": 0}, [])
    assert saved == [b"0", b"1", b"2"]
    assert stored(job) == []


def test_a_runner_that_was_taken_over_cannot_replace_a_checkpoint(job, keep):
    old = states.claim(job.pk)
    old.requeue()
    keep(states.claim(job.pk), "new")
    with pytest.raises(states.Superseded):
        keep(old, "late")
    assert stored(job) == ["new"]


def test_a_save_that_breaks_off_leaves_the_earlier_one_and_the_job_goes_on(job, keep, tmp_path, monkeypatch):
    keep(attempt := states.claim(job.pk), "whole")
    save = default_storage.save

    def half_save(name, content):
        save(name, io.BytesIO(content.read(2)))
        raise OSError("No space left")

    monkeypatch.setattr(default_storage, "save", half_save)
    keep(attempt, "newer")
    attempt.fetch_checkpoints(tmp_path)
    assert [(tmp_path / "count").read_text()] == stored(job) == ["whole"]
    assert "No space left" in job.events.get().data["message"]


@pytest.mark.parametrize(
    "end",
    [
        lambda attempt: attempt.succeed(),
        lambda attempt: attempt.fail("Broken"),
        lambda attempt: (attempt.requeue(), states.cancel(attempt.job_id)),
    ],
    ids=["succeeded", "failed", "cancelled while queued"],
)
def test_no_checkpoint_outlives_its_job(job, keep, end):
    attempt = states.claim(job.pk)
    keep(attempt, "a")
    keep(attempt, "b", "other")
    checkpoints.remove_abandoned()
    assert stored(job) == ["a", "b"]
    end(attempt)
    assert (stored(job), job.checkpoints.count()) == ([], 0)


def test_the_sweeper_removes_what_a_crash_at_the_end_left(job, keep):
    keep(states.claim(job.pk), "a")
    Job.objects.filter(pk=job.pk).update(state="failed", ended=timezone.now())
    eventually(lambda: not folder_of(job).exists())
    assert not job.checkpoints.exists()
