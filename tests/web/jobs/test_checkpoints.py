import io

import pytest
from django.conf import settings
from django.core.files.storage import default_storage
from django.utils import timezone

from apps.jobs import checkpoints, runner, states
from apps.jobs.models import Job
from tests.web import forked
from tests.web.factories import unsent_job
from tests.web.product import eventually
from tests.web.worker import sweep

use_entry_point = forked.use_entry_point


@pytest.fixture
def job(team):
    job = unsent_job(team)
    yield job
    states.cancel(job.pk)


@pytest.fixture
def save_checkpoint(tmp_path):
    def save_checkpoint(attempt, text, name="count"):
        (tmp_path / name).write_text(text)
        attempt.keep_checkpoint(tmp_path / name)

    return save_checkpoint


def checkpoint_folder(job):
    return settings.MEDIA_ROOT / checkpoints.ROOT / str(job.pk)


def stored_texts(job):
    return sorted(path.read_text() for path in checkpoint_folder(job).rglob("*") if path.is_file())


def test_the_next_attempt_gets_the_last_checkpoint_and_beats_while_it_stores_its_own(
    job, save_checkpoint, use_entry_point, monkeypatch
):
    first = states.claim(job.pk)
    save_checkpoint(first, "6")
    save_checkpoint(first, "7")
    assert stored_texts(job) == ["7"]
    first.requeue()

    use_entry_point("save_three_checkpoints")
    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.05)
    saved, save = [], default_storage.save

    def slow_save(name, content):
        before = Job.objects.get(pk=job.pk).heartbeat
        eventually(lambda: Job.objects.get(pk=job.pk).heartbeat > before)
        saved.append(content.read())
        return save(name, content)

    monkeypatch.setattr(default_storage, "save", slow_save)
    runner.execute(job.pk)
    job.refresh_from_db()
    assert (job.error, job.metrics, job.files) == ("", {"resumed_from": 7, "other": 0}, [])
    assert saved == [b"0", b"1", b"2"]
    assert stored_texts(job) == []


def test_a_runner_that_was_taken_over_cannot_replace_a_checkpoint(job, save_checkpoint):
    old = states.claim(job.pk)
    old.requeue()
    save_checkpoint(states.claim(job.pk), "new")
    with pytest.raises(states.Superseded):
        save_checkpoint(old, "late")
    assert stored_texts(job) == ["new"]


def test_a_save_that_breaks_off_leaves_the_earlier_one_and_the_job_goes_on(job, save_checkpoint, tmp_path, monkeypatch):
    save_checkpoint(attempt := states.claim(job.pk), "whole")
    save = default_storage.save

    def half_save(name, content):
        save(name, io.BytesIO(content.read(2)))
        raise OSError("No space left")

    monkeypatch.setattr(default_storage, "save", half_save)
    save_checkpoint(attempt, "newer")
    attempt.fetch_checkpoints(tmp_path)
    assert [(tmp_path / "count").read_text()] == stored_texts(job) == ["whole"]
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
def test_no_checkpoint_outlives_its_job(job, save_checkpoint, end):
    attempt = states.claim(job.pk)
    save_checkpoint(attempt, "a")
    save_checkpoint(attempt, "b", "other")
    checkpoints.remove_abandoned()
    assert stored_texts(job) == ["a", "b"]
    end(attempt)
    assert (stored_texts(job), job.checkpoints.count()) == ([], 0)


def test_the_sweeper_removes_what_a_crash_at_the_end_left(job, save_checkpoint):
    save_checkpoint(states.claim(job.pk), "a")
    Job.objects.filter(pk=job.pk).update(state="failed", ended=timezone.now())
    assert stored_texts(job) == ["a"]
    sweep()
    assert not checkpoint_folder(job).exists()
    assert not job.checkpoints.exists()
