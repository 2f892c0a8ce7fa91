"""Erasing one person: find them, confirm, and read the receipt."""

from typing import Any, cast

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.models import Account
from apps.catalog.models import Dataset
from apps.core.asking import asked
from apps.dashboard.rendering import project_page
from apps.jobs.erasures import find_holders, request_erasure
from apps.jobs.models import Erasure
from apps.jobs.submissions import accepted_once


@accepted_once
def erase(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    require_editor(request.user, dataset.project)
    person = asked(request.GET, "person")
    holders = find_holders(dataset, person) if person else []
    context: dict[str, Any] = {"asset": dataset, "person": person, "holders": holders}
    if request.method == "POST" and person:
        others = [holder.dataset for holder in holders if str(holder.dataset.pk) in request.POST.getlist("also")]
        try:
            return redirect(request_erasure(cast(Account, request.user), dataset, person, others))
        except ValidationError as error:
            context["problem"] = error.messages[0]
    context["is_here"] = any(holder.dataset == dataset for holder in holders)
    return project_page(request, dataset.project, "erase", context)


def erasure(request: HttpRequest, erasure_id: int) -> HttpResponse:
    erasure = get_visible(request, Erasure, erasure_id)
    datasets = Dataset.objects.filter(erasures=erasure, project=erasure.project).order_by("pk")
    return project_page(request, erasure.project, "erasure", {"erasure": erasure, "datasets": datasets})
