"""A project's log, for its administrators."""

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from apps.accounts.access import get_visible, require_administrator
from apps.accounts.log import Action
from apps.accounts.models import LogEntry, Project
from apps.core.downloads import csv_download
from apps.core.http import query_text
from apps.dashboard.shortcuts import render_project_page

PAGE_ROWS = 50
COLUMNS = ["who", "action", "subject", "name", "detail", "way"]
TOPICS = {
    "downloads": (Action.DOWNLOADED,),
    "deletions": (Action.DELETED,),
    "erasures": (Action.ERASED,),
    "moves": (Action.MOVED,),
    "members": LogEntry.OF_MEMBERS,
}


def log(request: HttpRequest, project_id: int) -> HttpResponse:
    project = get_visible(request, Project, project_id)
    page = Paginator(_entries(request, project), PAGE_ROWS).get_page(request.GET.get("page"))
    return render_project_page(request, project, "dashboard/team_log.html", {"page": page, "topics": TOPICS})


def download(request: HttpRequest, project_id: int) -> HttpResponse:
    entries = _entries(request, get_visible(request, Project, project_id)).values_list("created", *COLUMNS)
    rows = ([created.isoformat(timespec="seconds"), *rest] for created, *rest in entries.iterator())
    return csv_download("log.csv", ["time", *COLUMNS], rows)


def _entries(request: HttpRequest, project: Project) -> QuerySet[LogEntry]:
    require_administrator(request.user, project)
    entries = project.log.filter(action__in=TOPICS.get(request.GET.get("topic", ""), Action.values))
    for word in query_text(request.GET, "search").split():
        entries = entries.filter(Q(*((f"{column}__icontains", word) for column in COLUMNS), _connector=Q.OR))
    return entries
