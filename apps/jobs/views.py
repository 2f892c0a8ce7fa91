from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.accounts.access import get_visible, require_editor
from apps.catalog.views.files import stored_file
from apps.jobs import states
from apps.jobs.models import Job


@require_POST
def cancel(request: HttpRequest, job_id: int) -> HttpResponse:
    job = get_visible(request, Job, job_id)
    require_editor(request.user, job.project)
    states.cancel(job.pk)
    return redirect(job)


def result_file(request: HttpRequest, job_id: int, name: str) -> HttpResponseBase:
    return stored_file(get_visible(request, Job, job_id), name)
