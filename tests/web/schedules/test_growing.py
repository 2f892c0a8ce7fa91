"""A schedule that appends what arrives, and the mails about what does not."""

from datetime import timedelta

import pytest
from django.core import mail
from django.core.mail.backends import locmem
from django.db.models import F
from django.test import override_settings
from django.urls import reverse
from django.utils import timezone

from apps.catalog.models import Dataset
from apps.jobs import guards
from apps.jobs.deletion import delete
from apps.jobs.models import Alert
from apps.schedules import scheduler, step_editor
from apps.schedules.models import Schedule
from tests.web.schedules import helpers
from tests.web.schedules.helpers import import_step, jobs_of, make_inbox, run_schedule, save_schedule, write_file
from tests.web.traces.deliveries import HEADER, append, rows, start
from tests.web.worker import run_pending, sweep

delete_schedules = helpers.delete_schedules
PANEL = range(32)


@pytest.fixture
def outbox(team):
    team.owner.email = "owner@example.org"
    team.owner.save()
    mail.outbox = []
    with override_settings(SENDS_EMAIL=True, EMAIL_BACKEND="django.core.mail.backends.locmem.EmailBackend"):
        yield mail.outbox


@pytest.fixture
def schedule(team, tmp_path):
    steps = (
        import_step(make_inbox(team, tmp_path), append_to="previous:dataset"),
        ("export", {"dataset": "step:1:dataset", "last_days": 2}),
    )
    return save_schedule(team, *steps)


def deliver(team, schedule, folder, number, people=PANEL):
    write_file(folder / f"{number}.csv", HEADER + rows(number, people))
    run = run_schedule(team, schedule)
    assert run.state == "succeeded", run.reason
    return run


@pytest.mark.slow
def test_each_run_appends_to_what_the_first_made_and_a_thin_day_is_mailed_once(team, outbox, schedule, tmp_path):
    runs = [deliver(team, schedule, tmp_path, *each) for each in enumerate([PANEL, PANEL, range(8), PANEL])]
    dataset = Dataset.objects.get(project=team.project)
    assert (dataset.version, dataset.records) == (4, 520)
    assert [jobs_of(run)[1].metrics["records"] for run in runs] == [160, 320, 200, 200]
    assert [run.has_warnings for run in runs] == [False, False, True, False]
    sweep()
    [message] = outbox
    assert message.to == ["owner@example.org"]
    assert "7 May 2024 is thin: it has 8 people" in message.body and f"/datasets/{dataset.pk}/health/" in message.body

    delete(dataset)
    assert "afresh" in deliver(team, schedule, tmp_path, 4).note


@pytest.mark.parametrize(
    ("cron", "hours", "mails"),
    [("0 6 * * *", 24, 1), *(pytest.param("0 * * * *", *each, marks=pytest.mark.slow) for each in [(24, 0), (37, 1)])],
)
def test_a_delivery_that_does_not_come_is_mailed_once(team, outbox, schedule, tmp_path, cron, hours, mails):
    deliver(team, schedule, tmp_path, 0)
    now = timezone.now().replace(hour=6, minute=0)
    Dataset.objects.get(project=team.project).versions.update(created=now - timedelta(hours=hours))
    for seconds in (0, 1):
        due = now + timedelta(seconds=seconds)
        with guards.lock_projects(team.project):
            Schedule.objects.filter(pk=schedule.pk).update(cron=cron, next_due=due)
            scheduler.fire(schedule.pk, due)
        helpers.collector.collect(schedule.runs.first().pk)
        run_pending()
    assert [run.state for run in schedule.runs.all()[:2]] == ["skipped"] * 2
    assert ["overdue" in message.body for message in outbox] == [True] * mails


def test_a_replacement_cannot_be_repeated_by_a_schedule(team, tmp_path):
    dataset, address = start(team, rows(0)), reverse("new-schedule", args=[team.project.pk])
    job = append(team, dataset, rows(0, latitude=40.71), replaces=1)
    assert step_editor.from_job(team.project, job).values["replaces"] is None
    step = import_step(make_inbox(team, tmp_path), append_to=f"asset:{dataset.pk}", replaces=2)
    assert "only one run" in team.visitor.post(address, data=helpers.editor_data(step)).text


def test_a_mail_that_fails_is_tried_again(team, outbox, monkeypatch):
    dataset = start(team, rows(0, PANEL))
    with monkeypatch.context() as patch:
        patch.setattr(locmem.EmailBackend, "send_messages", lambda *_: open("/no/server"))  # noqa: PTH123, SIM115
        append(team, dataset, rows(2, PANEL))
        sweep()
    sweep()
    assert outbox == []
    Alert.objects.filter(dataset=dataset).update(due=F("due") - timedelta(minutes=2))
    sweep()
    assert ["6 May 2024 is missing" in message.body for message in outbox] == [True]


@pytest.mark.slow
def test_a_schedule_fine_tunes_the_model_that_it_made_last(team, tmp_path):
    tiny = {"size": "tiny", "steps": 2, "context": 16, "min_occupancy": 0.01, "min_days": 1, "last_days": 3}
    training = "train-pmt", {"dataset": "step:1:dataset", "model": "previous:model", **tiny}
    schedule = save_schedule(team, import_step(make_inbox(team, tmp_path), append_to="previous:dataset"), training)
    trainings = []
    for week in range(3):
        write_file(
            tmp_path / f"{week}.csv", HEADER + "".join(rows(3 * week + day, range(12 + week)) for day in range(3))
        )
        run = run_schedule(team, schedule)
        assert run.state == "succeeded", (run.reason, jobs_of(run)[-1].error)
        trainings.append(jobs_of(run)[1])
    bases = [[link.asset for link in job.inputs if link.role == "model"] for job in trainings]
    assert bases == [[], [trainings[0].outputs[0].asset], [trainings[1].outputs[0].asset]]
