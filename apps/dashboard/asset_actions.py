"""Rename and describe, move, delete."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.access import get_visible, require_editor
from apps.accounts.log import Actor
from apps.accounts.models import Project
from apps.catalog.models import Asset
from apps.core.tags import counted
from apps.dashboard.rendering import project_page
from apps.jobs import arranging, deleting
from apps.jobs.lineage import Lineage, living
from apps.jobs.models import Job


class DetailsForm(forms.ModelForm):
    class Meta:
        model = Asset
        fields = ["name", "description"]
        widgets = {"description": forms.Textarea({"rows": 5})}
        help_texts = {"name": "The command line finds it by this name."}

    def clean_name(self) -> str:
        arranging.check_name(self.instance, self.cleaned_data["name"])
        return str(self.cleaned_data["name"])

    def store(self) -> None:
        """Only these two fields, because an erasure may be changing the others."""
        self.instance.save(update_fields=["name", "description"])


class MoveForm(forms.Form):
    project = forms.ModelChoiceField(Project.objects.none(), label="To the project", empty_label=None)

    def __init__(self, account: Any, asset: Asset, data: Any) -> None:
        super().__init__(data)
        self.targets = Project.objects.editable_by(account).exclude(pk=asset.project_id)
        self.fields["project"].queryset = self.targets  # type: ignore[attr-defined]


def edit(request: HttpRequest, asset_id: int) -> HttpResponse:
    asset = _editable(request, asset_id)
    form = DetailsForm(request.POST or None, instance=Asset.objects.get(pk=asset.pk))
    if form.is_valid():
        form.store()
        return redirect(asset)
    return project_page(request, asset.project, "edit", {"asset": asset, "form": form})


def move(request: HttpRequest, asset_id: int) -> HttpResponse:
    asset = _editable(request, asset_id)
    form = MoveForm(request.user, asset, request.POST or None)
    if form.is_valid():
        try:
            arranging.move(Actor.of(request), asset, form.cleaned_data["project"])
        except ValidationError as error:
            form.add_error(None, error)
        else:
            messages.success(request, f"Moved “{asset}” to “{form.cleaned_data['project']}”.")
            return redirect(asset)
    connected = Lineage(asset.project).connected(asset)
    jobs = Job.objects.filter(links__asset__in=connected).distinct().count()
    context = {"asset": asset, "form": form, "others": living(connected[1:]), "job_count": jobs}
    return project_page(request, asset.project, "move", context)


def delete(request: HttpRequest, asset_id: int) -> HttpResponse:
    asset, problem = _editable(request, asset_id), ""
    if request.method == "POST":
        try:
            deleted = arranging.delete(Actor.of(request), asset, with_derived="derived" in request.POST)
        except ValidationError as error:
            problem = error.messages[0]
        else:
            derived = f" and {counted(len(deleted) - 1, 'asset')} made from it" if deleted[1:] else ""
            messages.success(request, f"Deleted “{asset}”{derived}.")
            return redirect("assets", asset.project_id)
    derived_assets = living(Lineage(asset.project).descendants([asset])[1:])
    results = deleting.results_lost_with([asset])
    context = {
        "asset": asset,
        "problem": problem,
        "derived": derived_assets,
        "results": results.defer("report"),
        "further_results": deleting.results_lost_with(derived_assets).exclude(pk__in=results).defer("report"),
    }
    return project_page(request, asset.project, "delete", context)


def _editable(request: HttpRequest, asset_id: int) -> Asset:
    asset = get_visible(request, Asset, asset_id)
    if asset.deleted:
        raise Http404
    require_editor(request.user, asset.project)
    return asset
