import email
import email.policy
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from django.core.mail.backends.smtp import EmailBackend
from django.test import override_settings
from django.utils import timezone

from apps.jobs.models import Job
from apps.schedules import emails, scheduler
from apps.schedules.models import Run, Schedule
from mobilityweb.celery import app
from tests.web import servers
from tests.web.factories import stub_dataset
from tests.web.schedules import helpers
from tests.web.schedules.helpers import advance, end_job, export_step, jobs_of, save_schedule

delete_schedules = helpers.delete_schedules
URL = "http://lab.example"


@pytest.fixture
def finish_run(team):
    """Returns a function that starts and ends a run of one schedule, whose owner has an e-mail address."""
    step = export_step(f"asset:{stub_dataset(team, 'A').pk}")
    schedule = save_schedule(team, step, name="Nächtlich <b>", email="owner@example.org")

    def end(state="failed"):
        [job] = jobs_of(run := scheduler.run_now(Schedule.objects.get(pk=schedule.pk), team.owner))
        Job.objects.filter(pk=job.pk).update(error="Row 3 of person-4711")
        end_job(job, state)
        return advance(run)

    return end


@pytest.fixture
def mail_server():
    """Mail goes to a port at which nothing listens until this is entered. With no answer, the server hangs up."""
    [port] = servers.free_ports(1)

    @contextmanager
    def listening(answer="250 OK"):
        received = []

        async def keep(server, session, envelope):
            received.append(envelope)
            return answer or server.transport.abort()

        server = Controller(SimpleNamespace(handle_DATA=keep), hostname="127.0.0.1", port=port, ready_timeout=60)
        server.start()
        try:
            yield received
        finally:
            server.stop()

    smtp = {"EMAIL_BACKEND": "django.core.mail.backends.smtp.EmailBackend", "EMAIL_HOST": "127.0.0.1"}
    with override_settings(SENDS_EMAIL=True, PUBLIC_URL=URL, EMAIL_PORT=port, **smtp):
        yield listening


def schedule_page(team, run):
    return team.page(run.schedule.get_absolute_url())


def send_mail(run):
    app.tasks["schedules.mail"](run.pk)
    return Run.objects.get(pk=run.pk)


def test_a_failure_sends_one_mail_once_the_server_answers(finish_run, mail_server):
    assert send_mail(run := finish_run()).errand_due > timezone.now()
    with mail_server() as received:
        assert [send_mail(run).mail, send_mail(run).errand_due] == ["sent", None]
    [envelope] = received
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.rcpt_tos, message["Subject"]) == (["owner@example.org"], "Schedule failed: Nächtlich <b>")
    assert message.get_content_type() == "text/plain"
    assert run.reason in message.get_content()
    assert URL + run.schedule.get_absolute_url() in message.get_content()
    assert "4711" not in message.get_content()


def test_a_mail_that_cannot_be_sent_is_given_up(team, finish_run, mail_server):
    run = finish_run()
    with mail_server("451 Try later"):
        assert [send_mail(run).mail for _ in range(emails.MAX_TRIES)][-2:] == ["waiting", "refused"]
    team.owner.email = ""
    team.owner.save()
    assert send_mail(finish_run()).mail == "no-address"


def test_the_page_says_why_a_mail_was_not_sent_and_whether_it_will_be(team, finish_run, mail_server):
    page = schedule_page(team, run := send_mail(finish_run()))
    assert all(words in page for words in ("not be reached", "Connection refused", "be tried again"))
    with mail_server("550 No <such> mailbox"):
        page = schedule_page(team, send_mail(run))
        assert all(words in page for words in ("refused", "550 No &lt;such&gt; mailbox", "be tried again"))
        for _ in range(emails.MAX_TRIES):
            send_mail(run)
    page = schedule_page(team, run)
    assert all(words in page for words in ("550 No &lt;such&gt; mailbox", "given up after 6 tries"))


def test_trying_again_keeps_the_failed_try_and_the_quiet_hours(team, finish_run, mail_server):
    with mail_server() as received:
        first = send_mail(finish_run())
        [job] = jobs_of(first)
        scheduler.try_again(first.schedule, team.owner)
        end_job(jobs_of(second := first.schedule.runs.first())[0], "failed")
        assert send_mail(advance(second)).mail == "told"
    assert len(received) == 1
    page = schedule_page(team, second)
    assert all(text in page for text in (first.reason, job.get_absolute_url(), "Row 3", "e-mail was sent"))


def test_a_mail_is_not_repeated_when_the_server_hangs_up_on_taking_it(finish_run, mail_server):
    run = finish_run()
    with mail_server(None) as received:
        assert [send_mail(run).mail, send_mail(run).errand_due] == ["unsure", None]
    assert len(received) == 1


def test_a_mail_is_not_repeated_when_the_worker_dies_after_sending_it(finish_run, mail_server, monkeypatch):
    run, close = finish_run(), EmailBackend.close
    with mail_server() as received:
        with monkeypatch.context() as dying, pytest.raises(SystemExit):
            dying.setattr(EmailBackend, "close", lambda backend: sys.exit(close(backend)))
            send_mail(run)
        assert send_mail(run).errand_due is None
    assert len(received) == 1


def test_a_schedule_that_keeps_failing_sends_one_mail_a_day(finish_run, mail_server):
    with mail_server() as received:
        assert [send_mail(finish_run()).mail, send_mail(finish_run()).mail] == ["sent", "told"]
        finish_run("succeeded")
        run = send_mail(finish_run())
        assert run.mail == "sent"
        run.schedule.runs.update(ended=timezone.now() - emails.MIN_INTERVAL)
        assert send_mail(finish_run()).mail == "sent"
    assert len(received) == 3
