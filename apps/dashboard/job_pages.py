from typing import Any, cast

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Account, Project
from apps.core.limits import upload_limit_message
from apps.dashboard.rendering import listed, project_page
from apps.jobs.forms import JobForm
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds, kinds_taking
from apps.jobs.sockets import snapshot

PAGE_ROWS = 30


def job_list(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    state = request.GET.get("state")
    jobs = project.jobs.filter(state=state) if state in Job.State.values else project.jobs.all()
    context = {
        "page": Paginator(listed(jobs), PAGE_ROWS).get_page(request.GET.get("page")),
        "state": state,
        "states": Job.State.choices,
        "busy": project.jobs.filter(state__in=Job.ACTIVE).exists(),
    }
    return project_page(request, project, "jobs", context)


def run(request: HttpRequest, project_id: int, kind_name: str) -> HttpResponse:
    """A kind's form. The query fills it: with an input, or with all that the job `like` took."""
    project = get_visible(request, Project, project_id)
    require_editor(request.user, project)
    if kind_name not in all_kinds():
        raise Http404
    kind = all_kinds()[kind_name]
    if request.method == "POST":
        form = JobForm(project, kind, request.POST)
        if started := form.submit(cast(Account, request.user)):
            return redirect(started)
    else:
        form = JobForm(project, kind, initial=_like(request) | request.GET.dict())
    context = {"kind": kind, "form": form, "limit": settings.MAX_UPLOAD_BYTES, "too_large": upload_limit_message()}
    return project_page(request, project, "run", context)


def _like(request: HttpRequest) -> dict[str, Any]:
    if not request.GET.get("like", "").isdecimal():
        return {}
    earlier = get_visible(request, Job, int(request.GET["like"]))
    return dict(earlier.parameters) | {link.role: link.asset_id for link in earlier.inputs}


def job(request: HttpRequest, job_id: int) -> HttpResponse:
    job = get_visible(request, Job, job_id)
    kind = job.declaration
    context: dict[str, Any] = {
        "job": job,
        "kind": kind,
        "snapshot": snapshot(job),
        "settings": [
            (setting, job.parameters[setting.name]) for setting in kind.settings if setting.name in job.parameters
        ],
    }
    if len(job.outputs) == 1:
        context |= {"asset": job.outputs[0].asset, "actions": kinds_taking(job.outputs[0].asset)}
    if job.state == Job.State.SUCCEEDED and kind.result_context:
        context |= kind.result_context(job, request.GET)
    return project_page(request, job.project, "job", context)
