"""The page of workers and queues, and the health check for monitors."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min
from django.db.models.functions import Now
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.accounts.access import get_visible
from apps.accounts.models import Project
from apps.catalog.storage import storage_problem
from apps.core.connections import database_problem, redis_problem
from apps.dashboard.shortcuts import render_project_page
from apps.jobs import queues
from apps.jobs.models import Job, Worker

WAITING_SHOWN = 30

logger = logging.getLogger(__name__)


def workers(request: HttpRequest, project_id: int) -> HttpResponse:
    """Workers serve all projects. Of jobs that the account may not see, it shows only that they take a slot."""
    project = get_visible(request, Project, project_id)
    running = list(Job.objects.filter(state=Job.State.RUNNING).defer("report").order_by("pk"))
    own = set(Job.objects.visible_to(request.user).filter(state=Job.State.RUNNING).values_list("pk", flat=True))
    answering = set(Worker.objects.answering())
    machines: dict[str, list[dict[str, Any]]] = {}
    for worker in sorted(Worker.objects.all(), key=lambda worker: worker not in answering):
        jobs = [job if job.pk in own else None for job in running if job.worker == worker.name]
        row = {"worker": worker, "role": worker.name.partition("@")[0], "answers": worker in answering, "jobs": jobs}
        machines.setdefault(worker.place, []).append(row)
    queued = Job.objects.filter(state=Job.State.QUEUED).order_by()
    counts = queued.values("queue").annotate(jobs=Count("pk"), longest=Now() - Min("created"))
    waiting = {row["queue"]: row for row in counts}
    context = {
        "warnings": queues.warnings(),
        "machines": [
            {"host": place.partition(":")[0], "rows": rows, "latest": rows[0]["worker"]}
            for place, rows in machines.items()
        ],
        "queues": [
            {
                "name": name,
                "purpose": purpose,
                "slots": sum(worker.slots for worker in answering if name in worker.queues),
                "running": sum(job.queue == name for job in running),
                "waiting": waiting.get(name),
            }
            for name, purpose in queues.PURPOSES.items()
        ],
        "waiting": list(_with_reasons(queued.filter(project=project).defer("report").order_by("pk")[:WAITING_SHOWN])),
    }
    return render_project_page(request, project, "dashboard/workers.html", context)


def _with_reasons(jobs: Iterable[Job]) -> Iterator[tuple[Job, str]]:
    """Each job with why it waits. That costs queries, so it is worked out only for the first of each queue."""
    firsts: dict[str, Job] = {}
    for job in jobs:
        first = firsts.setdefault(job.queue, job)
        yield job, queues.why_waiting(job) if job is first else f"Behind {first}."


@login_not_required
@never_cache
@require_safe
def health(request: HttpRequest) -> HttpResponse:
    """Needs no sign-in, so the causes go only to the log."""
    problems = {"database": database_problem(), "redis": redis_problem()}
    if not problems["database"]:  # which knows the storage's mark
        problems["storage"] = storage_problem()
    for problem in filter(None, problems.values()):
        logger.warning("%s", problem)
    answers = {name: not problem for name, problem in problems.items()}
    return JsonResponse(answers, status=200 if all(answers.values()) else 503)
