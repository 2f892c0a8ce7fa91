"""Assets in Django's admin, across all projects. It shows what they are, never their records."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import filesizeformat
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join

from apps.accounts.log import Actor
from apps.catalog.models import Asset, Dataset
from apps.core.http import query_text
from apps.dashboard.forms import AssetAdminForm
from apps.dashboard.views.erasure import receipt_context
from apps.jobs import asset_actions, deletion, guards
from apps.jobs.decorators import idempotent_post
from apps.jobs.erasure.start import find_matches, request_erasure
from apps.jobs.lineage import Lineage, not_deleted
from apps.jobs.models import Erasure


@admin.register(Asset)
class AssetAdmin(admin.ModelAdmin):
    form = AssetAdminForm
    list_display = ["name", "type_name", "project", "size", "created", "came_from", "made_into"]
    list_filter = ["type", "project"]
    search_fields = ["name", "description", "project__name"]
    readonly_fields = ["type_name", "size", "created", "came_from", "made_into"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Asset]:
        return Asset.objects.filter(deleted=None).select_related("project").defer("files")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        lineage = Lineage(listing.result_list)  # one query for the whole page
        for asset in listing.result_list:
            asset.lineage = lineage
        return listing

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("<int:object_id>/erase/", guarded(idempotent_post(self.erase)), name="catalog_asset_erase"),
            path("erasures/<int:erasure_id>/", guarded(self.erasure), name="catalog_asset_erasure"),
            *super().get_urls(),
        ]

    def erase(self, request: HttpRequest, object_id: int) -> HttpResponse:
        """Erase without showing the matches first, which would tell a non-member who is in the data."""
        self._require_right_to_delete(request)
        dataset = get_object_or_404(Dataset, pk=object_id)
        context = {"person": (person := query_text(request.POST, "person"))}
        if person:
            same = [match.dataset for match in find_matches(dataset, person) if match.is_same_person]
            actor = Actor.of(request)
            try:
                erasure = request_erasure(actor.account, dataset, person, same, actor.way)
                return redirect("admin:catalog_asset_erasure", erasure.pk)
            except ValidationError as error:
                context["problem"] = error.messages[0]
        return self._page(request, "erase", f"Erase a person from “{dataset}”", context)

    def erasure(self, request: HttpRequest, erasure_id: int) -> HttpResponse:
        self._require_right_to_delete(request)
        erasure = get_object_or_404(Erasure, pk=erasure_id)
        return self._page(request, "erasure", f"{erasure} in “{erasure.project}”", receipt_context(erasure))

    def _require_right_to_delete(self, request: HttpRequest) -> None:
        if not self.has_delete_permission(request):
            raise PermissionDenied

    def _page(self, request: HttpRequest, name: str, title: str, context: dict[str, Any]) -> HttpResponse:
        context |= {**self.admin_site.each_context(request), "title": title}
        return render(request, f"admin/catalog/asset/{name}.html", context)

    def log_change(self, *_: Any) -> Any:
        """Django's own history would keep a name that an erasure must change. The project's log takes its place."""

    def log_deletions(self, *_: Any) -> list[Any]:
        return []

    @admin.display(description="type", ordering="type")
    def type_name(self, asset: Asset) -> str:
        return asset.noun

    @admin.display(ordering="stored_bytes")
    def size(self, asset: Asset) -> str:
        return filesizeformat(asset.stored_bytes)

    def came_from(self, asset: Asset) -> str:
        return _links(_lineage(asset).sources(asset))

    def made_into(self, asset: Asset) -> str:
        return _links(not_deleted(_lineage(asset).products(asset)))

    def save_model(self, request: HttpRequest, obj: Asset, form: AssetAdminForm, change: bool) -> None:
        form.store()
        if "project" in form.changed_data:
            asset_actions.move(Actor.of(request), Asset.objects.get(pk=obj.pk), obj.project)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, dict[str, int], set[str], list[str]]:
        """What the page that asks for confirmation lists."""
        assets, listing, protected = list(objs), list[Any](), []
        for asset in assets:
            derived = not_deleted(Lineage(asset.project).descendants([asset])[1:])
            listing += [
                f"{asset.noun.capitalize()} “{asset}”",
                [f"The result of {job}, but for its metrics" for job in deletion.results_lost_with([asset])]
                + [
                    f"Kept unless it is listed by itself: the {product.noun} “{product}”, made from it"
                    for product in derived
                ],
            ]
        try:
            guards.require_no_job(assets)
            guards.require_no_erasure(assets)
        except ValidationError as error:
            protected = error.messages
        return listing, {"assets": len(assets)}, set(), protected

    def delete_model(self, request: HttpRequest, obj: Asset) -> None:
        self.delete_queryset(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: Iterable[Asset]) -> None:
        for asset in queryset:
            try:
                asset_actions.delete(Actor.of(request), asset)
            except ValidationError as error:
                messages.error(request, f"“{asset}” was not deleted after all. {error.messages[0]}")


def _lineage(asset: Asset) -> Lineage:
    return getattr(asset, "lineage", None) or Lineage([asset])


def _links(assets: list[Asset]) -> str:
    def link(asset: Asset) -> str:
        address = reverse("admin:catalog_asset_change", args=[asset.pk])
        return asset.name if asset.deleted else format_html('<a href="{}">{}</a>', address, asset)

    return format_html_join(", ", "{}", ([link(asset)] for asset in assets))
