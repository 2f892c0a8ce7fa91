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
from tests.web import schedules, servers
from tests.web.factories import stub_dataset
from tests.web.schedules import advance, end_job, export_step, history, jobs_of, save_schedule

held, nothing_left_firing = schedules.held, schedules.nothing_left_firing


@pytest.fixture
def ending(team, held):
    """Call it for a run that has just ended, of one schedule whose owner has an address."""
    step = export_step(f"asset:{stub_dataset(team, 'A').pk}")
    schedule = save_schedule(team, step, name="Nächtlich <b>", email="owner@example.org")
    held()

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
    with override_settings(SENDS_EMAIL=True, EMAIL_PORT=port, **smtp):
        yield listening


def told(run):
    emails.send_failure_email(run.pk)
    return Run.objects.get(pk=run.pk)


def test_a_failure_sends_one_mail_once_the_server_answers(team, ending, mail_server):
    assert told(run := ending()).errand_due > timezone.now()
    with mail_server() as received:
        assert [told(run).mail, told(run).errand_due] == ["sent", None]
    [envelope] = received
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.rcpt_tos, message["Subject"]) == (["owner@example.org"], "Schedule failed: Nächtlich <b>")
    assert message.get_content_type() == "text/plain"
    assert run.reason in message.get_content()
    assert team.address + run.schedule.get_absolute_url() in message.get_content()
    assert "4711" not in message.get_content()


def test_a_mail_that_cannot_be_sent_is_given_up(team, ending, mail_server):
    run = ending()
    with mail_server("451 Try later"):
        assert [told(run).mail for _ in range(emails.MAX_TRIES)][-2:] == ["waiting", "refused"]
    team.owner.email = ""
    team.owner.save()
    assert told(ending()).mail == "no-address"


def test_a_mail_that_was_not_taken_says_so_and_why(team, ending, mail_server):
    run = ending()
    assert "could not be reached: Connection refused. It will be tried again." in history(team, told(run))
    with mail_server("550 No <such> mailbox"):
        assert "refused the e-mail: 550 No &lt;such&gt; mailbox. It will be tried again." in history(team, told(run))
        for _ in range(emails.MAX_TRIES):
            told(run)
    assert "550 No &lt;such&gt; mailbox. It was given up after 6 tries." in history(team, run)


def test_trying_again_keeps_the_failed_try_and_the_quiet_hours(team, ending, mail_server):
    with mail_server() as received:
        first = told(ending())
        [job] = jobs_of(first)
        scheduler.try_again(first.schedule, team.owner)
        end_job(jobs_of(second := first.schedule.runs.first())[0], "failed")
        assert told(advance(second)).mail == "told"
    assert len(received) == 1
    page = history(team, second)
    assert all(text in page for text in (first.reason, job.get_absolute_url(), "Row 3", "An e-mail was sent."))


def test_a_mail_is_not_repeated_when_the_server_hangs_up_on_taking_it(ending, mail_server):
    run = ending()
    with mail_server(None) as received:
        assert [told(run).mail, told(run).errand_due] == ["unsure", None]
    assert len(received) == 1


def test_a_mail_is_not_repeated_when_the_worker_dies_after_sending_it(ending, mail_server, monkeypatch):
    run, close = ending(), EmailBackend.close
    with mail_server() as received:
        with monkeypatch.context() as dying, pytest.raises(SystemExit):
            dying.setattr(EmailBackend, "close", lambda backend: sys.exit(close(backend)))
            told(run)
        assert told(run).errand_due is None
    assert len(received) == 1


def test_a_schedule_that_keeps_failing_sends_one_mail_a_day(ending, mail_server):
    with mail_server() as received:
        assert [told(ending()).mail, told(ending()).mail] == ["sent", "told"]
        ending("succeeded")
        run = told(ending())
        assert run.mail == "sent"
        run.schedule.runs.update(ended=timezone.now() - emails.MIN_INTERVAL)
        assert told(ending()).mail == "sent"
    assert len(received) == 3
