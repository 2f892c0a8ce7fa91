"""Mails about a failed run, at most once. It never quotes a job's error, which may hold personal data."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.utils import timezone

from apps.accounts.models import Account, Membership
from apps.core.http import absolute_url
from apps.core.mail import is_refusal, why_not_sent
from apps.schedules.models import Run, Schedule

MAX_TRIES = 6  # each waits twice as long as the one before, about an hour in all
MIN_INTERVAL = timedelta(hours=20)  # less than a day, so that a nightly schedule tells of each night

logger = logging.getLogger(__name__)


def recipients(schedule: Schedule) -> list[str]:
    """The owner or, where there is none any more, the analysts who could take the schedule over."""
    editors = schedule.project.memberships.filter(role__in=Membership.EDITORS)
    accounts = Account.objects.filter(memberships__in=editors, is_active=True).exclude(email="")
    if schedule.has_owner:
        accounts = accounts.filter(schedules=schedule)
    return sorted(set(accounts.values_list("email", flat=True)))


def send_failure_email(run_id: int) -> None:
    row = Run.objects.filter(pk=run_id)
    # Committed before the server hears of it, so that neither a second message nor a worker's death sends it twice.
    if not (row.filter(mail=Run.Mail.WAITING).update(mail=Run.Mail.UNSURE, errand_due=None) and (run := row.first())):
        return
    mail, tries = _send(run), run.errand_tries + 1
    if mail == Run.Mail.REFUSED and tries < MAX_TRIES:
        outcome = {"mail": Run.Mail.WAITING, "errand_due": timezone.now() + timedelta(minutes=2**tries)}
    else:
        outcome = {"mail": mail}
    row.filter(mail=Run.Mail.UNSURE).update(errand_tries=tries, mail_error=run.mail_error, **outcome)


def _send(run: Run) -> Run.Mail:
    """Leaves the cause of a failure in `run.mail_error`."""
    if not settings.SENDS_EMAIL:
        return Run.Mail.NOT_SET_UP
    if not (addresses := recipients(run.schedule)):
        return Run.Mail.NO_ADDRESS
    if _recently_notified(run):
        return Run.Mail.TOLD
    server, is_open = get_connection(), False
    try:
        server.open()
        is_open = True
        server.send_messages([_message(run, addresses)])
    except (OSError, ValueError) as error:  # SMTP's own errors are OSErrors, and a malformed address is a ValueError
        logger.warning("Could not send the mail of run %s: %s", run.pk, error)
        run.mail_error = why_not_sent(error)
        # A server that falls silent may have taken the mail first.
        return Run.Mail.UNSURE if is_open and not is_refusal(error) else Run.Mail.REFUSED
    finally:
        with suppress(OSError):
            server.close()
    return Run.Mail.SENT


def _recently_notified(run: Run) -> bool:
    """A schedule that fails every few minutes must not fill a mailbox."""
    runs = run.schedule.runs
    notified = runs.filter(mail=Run.Mail.SENT, ended__gt=timezone.now() - MIN_INTERVAL).first()
    return notified is not None and not runs.filter(state=Run.State.SUCCEEDED, pk__gt=notified.pk).exists()


def _message(run: Run, addresses: list[str]) -> EmailMessage:
    schedule = run.schedule
    paragraphs = [
        f"The schedule “{schedule}” of the project “{schedule.project}” failed in its run of {run}.",
        run.reason,
        f"It is next due on {schedule.next_due_local}." if schedule.next_due else "It is paused.",
        absolute_url(schedule.get_absolute_url()),
    ]
    return EmailMessage(" ".join(f"Schedule failed: {schedule}".split()), "\n\n".join(paragraphs) + "\n", to=addresses)
