"""The buttons of a schedule's page."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from apps.accounts.access import get_visible, require_editor
from apps.accounts.log import Action, Actor, record
from apps.accounts.models import Account
from apps.dashboard.shortcuts import render_project_page
from apps.jobs import guards
from apps.jobs.decorators import idempotent_post
from apps.schedules import scheduler, transitions
from apps.schedules.models import Run, Schedule


@require_POST
@idempotent_post
def run_now(request: HttpRequest, schedule_id: int) -> HttpResponse:
    return _start(request, schedule_id, scheduler.run_now)


@require_POST
@idempotent_post
def try_again(request: HttpRequest, schedule_id: int) -> HttpResponse:
    run = request.POST.get("run", "")
    return _start(request, schedule_id, partial(scheduler.try_again, run_id=int(run) if run.isdecimal() else None))


@require_POST
def cancel_run(request: HttpRequest, schedule_id: int) -> HttpResponse:
    with _held(request, schedule_id) as schedule:
        for run in schedule.runs.filter(state=Run.State.RUNNING):
            transitions.cancel(run)
    return redirect(schedule)


@require_POST
def pause(request: HttpRequest, schedule_id: int) -> HttpResponse:
    with _held(request, schedule_id) as schedule:
        schedule.next_due = None
        schedule.save()
    return redirect(schedule)


@require_POST
def resume(request: HttpRequest, schedule_id: int) -> HttpResponse:
    with _held(request, schedule_id) as schedule:
        if not schedule.has_owner:
            schedule.owner = cast(Account, request.user)
        schedule.next_due = schedule.next_due or schedule.due_after(timezone.now())
        schedule.save()
    return redirect(schedule)


def delete(request: HttpRequest, schedule_id: int) -> HttpResponse:
    with _held(request, schedule_id) as schedule:
        if request.method == "POST":
            record(Actor.of(request), schedule.project, Action.DELETED, schedule)
            schedule.delete()
            messages.success(request, f"Deleted the schedule “{schedule}”.")
            return redirect("schedules", schedule.project_id)
    return render_project_page(request, schedule.project, "schedules/delete.html", {"schedule": schedule})


def _start(request: HttpRequest, schedule_id: int, start: Callable[[Schedule, Account], object]) -> HttpResponse:
    with _held(request, schedule_id) as schedule:
        try:
            start(schedule, cast(Account, request.user))
        except ValidationError as error:
            messages.warning(request, error.messages[0])
    return redirect(schedule)


@contextmanager
def _held(request: HttpRequest, schedule_id: int) -> Iterator[Schedule]:
    """The schedule, reloaded under its project's lock, which keeps the scheduler from changing it."""
    project = get_visible(request, Schedule, schedule_id).project
    require_editor(request.user, project)
    with guards.lock_projects(project):
        yield get_visible(request, Schedule, schedule_id)
