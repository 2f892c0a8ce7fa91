"""Erasing one person: find them, confirm, and read the receipt."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.log import Actor
from apps.catalog.models import Dataset, Upload
from apps.core.asking import asked
from apps.dashboard.rendering import project_page
from apps.jobs.erasures import find_failed_imports, find_holders, request_erasure
from apps.jobs.forgetting import is_distinctive
from apps.jobs.models import Erasure
from apps.jobs.submissions import accepted_once


@accepted_once
def erase(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    require_editor(request.user, dataset.project)
    if not (person := asked(request.GET, "person")):
        return project_page(request, dataset.project, "erase", {"asset": dataset})
    holders = find_holders(dataset, person)
    failed = {} if holders and is_distinctive(person) else find_failed_imports(dataset, person)  # or they all go
    context: dict[str, Any] = {"asset": dataset, "person": person, "holders": holders, "failed": failed}
    context["is_here"] = any(holder.dataset == dataset for holder in holders)
    if request.method == "POST":
        offered = [*(holder.dataset for holder in holders), *failed]
        ticked, by = [each for each in offered if str(each.pk) in request.POST.getlist("also")], Actor.of(request)
        try:
            return redirect(request_erasure(by.account, dataset, person, ticked, by.way))
        except ValidationError as error:
            context["problem"] = error.messages[0]
    return project_page(request, dataset.project, "erase", context)


def erasure(request: HttpRequest, erasure_id: int) -> HttpResponse:
    erasure = get_visible(request, Erasure, erasure_id)
    return project_page(request, erasure.project, "erasure", receipt_context(erasure))


def receipt_context(erasure: Erasure) -> dict[str, Any]:
    here = Dataset.objects.filter(project=erasure.project).order_by("pk")
    return {
        "erasure": erasure,
        "datasets": here.filter(erasures=erasure),
        "left": here.filter(pk__in=erasure.left.all()),
        "left_uploads": Upload.objects.filter(project=erasure.project, pk__in=erasure.left.all()).order_by("pk"),
    }
