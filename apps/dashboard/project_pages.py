from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible
from apps.accounts.models import Project
from apps.catalog.models import Dataset, SavedModel, ZoneSet
from apps.dashboard.rendering import LAST_PROJECT, listed, project_page
from apps.jobs.models import Job
from apps.jobs.registry import all_kinds

RECENT_JOBS = 6


def home(request: HttpRequest) -> HttpResponse:
    projects = Project.objects.visible_to(request.user)
    return redirect(
        projects.filter(pk=request.session.get(LAST_PROJECT, 0)).first() or projects.first() or "new-project"
    )


def overview(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    made_by = {
        link.asset_id: job
        for job in listed(project.jobs.filter(links__asset__type=SavedModel.TYPE, links__is_output=True))
        for link in job.outputs
    }
    context = {
        # Those that need least come first, which is the order in which they are used.
        "kinds": sorted(all_kinds().values(), key=lambda kind: (kind.queue != "io", not kind.inputs, len(kind.inputs))),
        "datasets": Dataset.objects.filter(project=project).order_by("-pk"),
        "zone_sets": ZoneSet.objects.filter(project=project).order_by("-pk"),
        "models": [
            (model, made_by.get(model.pk)) for model in SavedModel.objects.filter(project=project).order_by("-pk")
        ],
        "jobs": listed(project.jobs.all())[:RECENT_JOBS],
        "busy": project.jobs.filter(state__in=Job.ACTIVE).exists(),
    }
    return project_page(request, project, "overview", context)
