"""The list of jobs, one job's page, and its whole log."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from apps.accounts.access import get_visible
from apps.accounts.models import Project
from apps.catalog.models import SavedModel
from apps.dashboard.offers import offers
from apps.dashboard.shortcuts import render_project_page, with_related
from apps.jobs.consumers import LOG_LINES, snapshot
from apps.jobs.models import Job

PAGE_ROWS = 30
PAGE_LINES = 50


def job_list(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    state = request.GET.get("state")
    jobs = project.jobs.filter(state=state) if state in Job.State.values else project.jobs.all()
    context = {
        "page": Paginator(with_related(jobs), PAGE_ROWS).get_page(request.GET.get("page")),
        "state": state,
        "states": Job.State.choices,
        "busy": project.jobs.filter(state__in=Job.ACTIVE).exists(),
    }
    return render_project_page(request, project, "dashboard/jobs.html", context)


def job(request: HttpRequest, job_id: int) -> HttpResponse:
    job = get_visible(request, Job, job_id)
    kind = job.declaration
    context: dict[str, Any] = {
        "job": job,
        "kind": kind,
        "snapshot": snapshot(job),
        "has_earlier_lines": job.events.log().count() > LOG_LINES,
        "settings": kind.used(job.parameters),
    }
    context["marked_models"] = SavedModel.objects.filter(links__job=job, erased_people__gt=0)
    if len(job.outputs) == 1 and not job.outputs[0].asset.deleted:
        context |= {"asset": job.outputs[0].asset, "actions": offers(job.outputs[0].asset)}
    if job.state == Job.State.SUCCEEDED and kind.result_context and not job.cleared:
        context |= kind.result_context(job, request.GET)
    return render_project_page(request, job.project, "dashboard/job.html", context)


def job_log(request: HttpRequest, job_id: int) -> HttpResponse:
    job = get_visible(request, Job, job_id)
    page = Paginator(job.events.log(), PAGE_LINES).get_page(request.GET.get("page"))
    return render_project_page(request, job.project, "dashboard/job_log.html", {"job": job, "page": page})
