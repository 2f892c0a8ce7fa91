from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts.access import get_visible
from apps.catalog import maps, spreads
from apps.catalog.models import Asset, Dataset, SavedModel, Upload, ZoneSet
from apps.dashboard.offers import offers
from apps.dashboard.rendering import listed, project_page
from apps.forecasting.explorer import page as explorer
from apps.forecasting.explorer.loading import has_atlas
from apps.jobs.lineage import Lineage, living
from apps.jobs.models import Job

JOBS_SHOWN = 20
PRODUCTS_SHOWN = 20


def zone_set(request: HttpRequest, zone_set_id: int) -> HttpResponse:
    zone_set = get_visible(request, ZoneSet, zone_set_id)
    spread = spreads.spread(zone_set, request.GET.get("attribute"))
    return asset_page(request, zone_set, {"map": maps.zone_set_map(zone_set, spread), "spread": spread})


def model(request: HttpRequest, model_id: int) -> HttpResponse:
    model = get_visible(request, SavedModel, model_id)
    return asset_page(request, model, {"has_atlas": has_atlas(model)})


def embeddings(request: HttpRequest, model_id: int) -> HttpResponse:
    model = get_visible(request, SavedModel, model_id)
    context = explorer.context(model, request.GET)
    if request.headers.get("HX-Target") == "panel" and "scene" in context:
        return render(request, "forecasting/explorer/panel.html", context | {"asset": model})
    return asset_page(request, model, context, "embeddings")


def upload(request: HttpRequest, upload_id: int) -> HttpResponse:
    return asset_page(request, get_visible(request, Upload, upload_id), {})


def asset_page(request: HttpRequest, asset: Asset, context: dict[str, Any], template: str = "") -> HttpResponse:
    made_by = Job.objects.filter(links__asset=asset, links__is_output=True).first()
    learnt_from = Dataset.objects.filter(links__job=made_by, links__is_output=False).first() if made_by else None
    lineage = Lineage([asset])
    products = living(lineage.products(asset))
    shared = {
        "asset": asset,
        "origin": getattr(asset, "origin", learnt_from and learnt_from.origin),
        "actions": offers(asset),
        "made_by": made_by,
        "sources": lineage.sources(asset),
        "products": products[-PRODUCTS_SHOWN:],
        "earlier_products": len(products[:-PRODUCTS_SHOWN]),
        "erasures": asset.erasures.order_by("-pk") if asset.type == Dataset.TYPE else [],
        "jobs": listed(Job.objects.filter(links__asset=asset, links__is_output=False))[:JOBS_SHOWN],
    }
    return project_page(request, asset.project, template or asset.type, shared | context)
