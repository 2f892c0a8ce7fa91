from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts.models import Project
from apps.jobs.models import Job

LAST_PROJECT = "project"


def project_page(request: HttpRequest, project: Project, template: str, context: dict[str, Any]) -> HttpResponse:
    """A page inside a project, with what its navigation needs."""
    if request.session.get(LAST_PROJECT) != project.pk:
        request.session[LAST_PROJECT] = project.pk
    frame = {
        "project": project,
        "projects": Project.objects.visible_to(request.user),
        "can_edit": project.is_editable_by(request.user),
    }
    return render(request, f"dashboard/{template}.html", frame | context)


def listed(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.select_related("account").prefetch_related("links__asset")
