"""Real processes are killed, frozen and starved. Each job must end once, whole or with a readable failure."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import httpx
import psutil
import pytest
from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone
from filelock import FileLock
from playwright.sync_api import expect

from apps.jobs import checkpoints, runner, states, sweeper
from apps.jobs.models import HEARTBEAT_TIMEOUT, Job
from apps.jobs.queues import slots_of
from mobilityweb.embedded import addresses, servers
from tests.web.factories import unsent_job
from tests.web.product import (
    COMMAND,
    TIMEOUT,
    command,
    eventually,
    has_exited,
    job_process,
    service,
    suspend_job,
    worker_process,
)
from tests.web.samples import SLOW_CITY, SMALL_CITY, checkins_csv
from tests.web.team import Team
from tests.web.worker import wait_for_job


@pytest.fixture(scope="module", autouse=True)
def idle(site):
    """A socket that says and hears nothing while the other tests run."""
    team = Team(site.address)
    job = unsent_job(team, heartbeat=timezone.now() + timedelta(days=1))
    with team.visitor.socket(f"/jobs/{job.pk}/live/") as live:
        live.send(json.dumps({"after": 0}))
        assert json.loads(live.recv(60))["state"] == "queued"
        yield job, live, time.monotonic()
    states.cancel(job.pk)


def half_trained(site, pmt_project):
    """The fixture's training again, and its process, stopped after its first checkpoint."""
    inputs = {"dataset": pmt_project.phones, "zones": pmt_project.neighbourhoods}
    job = pmt_project.team.start("train-pmt", inputs, **pmt_project.training.parameters | {"checkpoint_seconds": 1})
    process = job_process(site, job)
    eventually(job.checkpoints.exists)
    process.suspend()
    return job, process


def fall_silent(job):
    """Spares the wait for the sweeper."""
    Job.objects.filter(pk=job.pk).update(heartbeat=timezone.now() - HEARTBEAT_TIMEOUT)


def log_of(job):
    return "\n".join(event.data["message"] for event in job.events.filter(data__type="log"))


def assert_as_unbroken(job, pmt_project):
    assert (wait_for_job(job).state, job.error, len(job.outputs)) == ("succeeded", "", 1)
    whole = pmt_project.training.metrics
    assert {name for name in whole if job.metrics[name] != whole[name] and "second" not in name} == set()
    # They go just after the commit that ends the job.
    eventually(lambda: not (settings.MEDIA_ROOT / checkpoints.ROOT / str(job.pk)).exists())


def test_a_frozen_worker_that_wakes_after_the_takeover_changes_nothing(site, pmt_project):
    job, process = half_trained(site, pmt_project)
    (frozen := worker_process(process)).suspend()
    try:
        process.resume()
        with service(settings.HOME, "worker", "--queues", "gpu") as other:
            successor = job_process(other, job)  # after the real silence, since the frozen one may hold the row
            successor.suspend()
            frozen.resume()
            eventually(lambda: has_exited(process))
            successor.resume()
            assert_as_unbroken(job, pmt_project)
    finally:
        frozen.resume()
    assert (job.attempt, job.worker.endswith(f":{other.process.pid}")) == (2, True)
    assert "from its last checkpoint" in log_of(job)
    assert slots_of("gpu") <= 1


def test_a_runner_that_froze_while_it_published_leaves_no_lock_and_no_file(team):
    job = unsent_job(
        team, state="running", attempt=1, heartbeat=timezone.now() - HEARTBEAT_TIMEOUT + timedelta(seconds=5)
    )
    draft = settings.MEDIA_ROOT / Job.objects.get(pk=job.pk).output_folders(1)["checkins"]
    draft.mkdir(parents=True)
    (draft / "half").touch()
    attempt, wake = states.Attempt(job.pk, 1), threading.Event()

    def freeze():
        with suppress(DatabaseError, states.Superseded), attempt.atomic():
            attempt.hold()
            wake.wait()
            attempt.succeed()
        connection.close()

    (thread := threading.Thread(target=freeze, daemon=True)).start()
    try:
        wait_for_job(job)
    finally:
        wake.set()
        thread.join()
    assert (wait_for_job(job).state, job.attempt, len(job.outputs)) == ("succeeded", 2, 4)
    eventually(lambda: not draft.exists())


def test_a_socket_that_was_idle_for_a_minute_still_hears(idle):
    job, live, since = idle
    time.sleep(max(0, since + 60 - time.monotonic()))
    states.cancel(job.pk)
    while (state := json.loads(live.recv(60))["state"]) == "queued":  # why it waits may have changed meanwhile
        pass
    assert state == "cancelled"


def test_a_training_sits_out_the_death_of_redis_and_of_postgresql(site, pmt_project):
    job, process = half_trained(site, pmt_project)
    terminal = subprocess.Popen(
        [*COMMAND, "run", "simulate-city", "--days=99", "--people=100", "--json"], stdout=subprocess.PIPE
    )
    watched = suspend_job(site, eventually(Job.objects.filter(parameters__days=99).first))
    connection.close()
    with FileLock(settings.HOME / "servers.lock"):  # or `up` would start them again at once
        servers.Redis(settings.HOME).stop()
        servers.Postgres(settings.HOME)._control("stop", "-m", "immediate")
        process.resume()
        watched.resume()
        answer = httpx.get(f"{site.address}/health/", trust_env=False, timeout=60)
        assert (answer.status_code, answer.json()) == (503, {"database": False, "redis": False})
        time.sleep(3)
    eventually(lambda: httpx.get(f"{site.address}/health/", trust_env=False, timeout=60).is_success)
    connection.close_pool()
    assert_as_unbroken(job, pmt_project)
    assert list(job.events.values_list("number", flat=True)) == list(range(1, job.last_event + 1))
    assert json.loads(terminal.communicate(timeout=TIMEOUT)[0])["state"] == "succeeded"
    pmt_project.team.finish("simulate-city", **SMALL_CITY)
    assert str(job) in pmt_project.team.page(job.get_absolute_url())


def test_a_job_that_always_crashes_stops_at_the_cap(site, team):
    job = team.start("simulate-city", **SLOW_CITY)
    for attempt in range(1, states.MAX_ATTEMPTS + 1):
        process = job_process(site, job, f"{attempt}-")
        process.send_signal(signal.SIGSEGV)
    assert (wait_for_job(job).state, job.attempt, job.outputs) == ("failed", states.MAX_ATTEMPTS, [])
    assert "crashed (Segmentation fault). The job was interrupted 3 times" in team.page(job.get_absolute_url())


def test_a_worker_that_is_stopped_on_purpose_costs_no_try(team):
    lasting = timezone.now() + timedelta(days=1)
    job = unsent_job(team, state="running", attempt=states.MAX_ATTEMPTS, worker="leaving", heartbeat=lasting)
    sweeper.release_workers(["leaving"])
    assert (wait_for_job(job).state, job.attempt) == ("succeeded", states.MAX_ATTEMPTS + 1)


def test_a_job_over_its_memory_limit_is_stopped_and_not_tried_again(team):
    team.visitor.post(f"/projects/{team.project.pk}/run/simulate-city/", data={"people": 2000, "max_memory_mb": 30})
    job = team.project.jobs.get()
    assert (wait_for_job(job).state, job.attempt, job.outputs) == ("failed", 1, [])
    assert "over its memory limit of 30 MB" in job.error


def test_a_job_cannot_ask_for_more_time_than_its_worker_allows(team, monkeypatch):
    monkeypatch.setattr(settings, "JOB_MINUTES", 0.001)
    monkeypatch.setattr(runner, "HEARTBEAT_SECONDS", 0.1)
    runner.execute((job := unsent_job(team, max_minutes=60, parameters=SLOW_CITY)).pk)
    assert (wait_for_job(job).state, job.attempt, "at its time limit" in job.error) == ("failed", 1, True)


@pytest.mark.parametrize(("folder", "message"), [("scratch", "worker's disk is full"), ("files/results", "was full")])
def test_a_full_disk_is_a_readable_failure(team, folder, message):
    (full := settings.HOME / folder).mkdir(parents=True, exist_ok=True)
    script = 'mount -t tmpfs -o size=12k none "$0" && exec "$@"'
    small = ["unshare", "-rm" if os.geteuid() else "-m", "sh", "-c", script, full]
    if subprocess.run([*small, "true"]).returncode:
        pytest.skip("This account may not mount a small disk")
    job = unsent_job(team, heartbeat=timezone.now() + timedelta(days=1))
    urls = {"DATABASE_URL": addresses.database_url(settings.HOME), "REDIS_URL": settings.REDIS_URL}
    execute = f"from apps.jobs.runner import execute; execute({job.pk})"
    command(settings.HOME, "manage", "shell", "-c", execute, program=[*small, *COMMAND], **urls)
    assert (wait_for_job(job).state, job.attempt, team.project.assets.count()) == ("failed", 1, 0)
    assert message in job.error


def test_a_waiting_job_says_why_keeps_its_data_set_and_holds_up_no_short_job(site, team):
    dataset = team.dataset(checkins_csv())
    model = team.finish("train-linker", {"dataset": dataset}, method="counts").outputs[0].asset
    other = Team(site.address)
    blocking = other.start("train-linker", {"dataset": other.dataset(checkins_csv())})
    suspend_job(site, blocking)
    try:
        waiting = team.start("train-linker", {"dataset": dataset}, method="tuler", epochs=1)
        reason = "its one slot is busy, and no older job waits"
        eventually(lambda: reason in team.page(waiting.get_absolute_url()))
        workers = team.page(f"/projects/{team.project.pk}/workers/")
        assert (reason in workers, "A job of another project" in workers, str(blocking) in workers) == (
            True,
            True,
            False,
        )
        assert f"{waiting} has not ended" in team.visitor.post(f"/assets/{dataset.pk}/delete/").text
        assert team.finish("link", {"model": model, "dataset": dataset}).queue == "cpu"
    finally:
        states.cancel(blocking.pk)
    assert (wait_for_job(waiting).state, waiting.attempt, len(waiting.outputs)) == ("succeeded", 1, 1)


@pytest.mark.parametrize("victim", ["process", "worker"])
def test_a_training_goes_on_from_its_checkpoint_after_kill_9(site, pmt_project, visit, victim):
    job, process = half_trained(site, pmt_project)
    if victim == "process":
        process.kill()
    else:
        worker_process(process).kill()
        with suppress(psutil.NoSuchProcess):
            process.resume()
        fall_silent(job)
    assert_as_unbroken(job, pmt_project)
    assert job.attempt == 2

    pages = [visit(pmt_project.team, each.get_absolute_url()) for each in (job, pmt_project.training)]
    expect(pages[0].locator("[data-part=log]")).to_contain_text("starts again from its last checkpoint")
    drawn = []
    for page in pages:
        expect(page.locator("mw-live-job mw-chart").first).to_contain_text("Step")
        drawn.append([line.get_attribute("d") for line in page.locator("mw-live-job g[aria-label=line] path").all()])
    assert drawn[0] == drawn[1] != []


def test_a_page_whose_socket_drops_catches_up(team, visit):
    job = unsent_job(team, state="running", attempt=1, heartbeat=timezone.now() + timedelta(days=1))
    attempt, page = states.Attempt(job.pk, 1), visit(team, "/")

    def aside(call, argument):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(lambda: (call(argument), connection.close())).result()

    page.add_init_script(
        "window.WebSocket = class extends WebSocket { constructor(url) { super(window.cut ? url + 'x' : url);"
        " window.socket = this; } }"
    )
    page.goto(job.get_absolute_url())
    aside(attempt.log, "first")
    expect(log := page.locator("[data-part=log] div")).to_have_count(1)
    page.evaluate("window.cut = true; socket.close()")
    expect(page.locator("[data-part=timing]")).to_contain_text("Not connected")
    aside(attempt.log, "second")
    aside(attempt.log, "third")
    page.evaluate("window.cut = false")
    expect(log).to_contain_text(["first", "second", "third"])
    expect(log).to_have_count(3)
    aside(states.cancel, job.pk)
