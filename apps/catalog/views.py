from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.files.storage import default_storage
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.cache import cache_control

from apps.accounts.access import get_visible
from apps.catalog import density, maps, zones
from apps.catalog.models import Dataset, SavedModel, ZoneSet
from apps.core.downloads import csv_download, file_download


def dataset_tile(request: HttpRequest, dataset_id: int, **address: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    draw = partial(density.tile, include_filled=maps.includes_filled(dataset, request.GET))
    return _tile(request, draw, dataset, **address)


def zone_set_tile(request: HttpRequest, zone_set_id: int, **address: int) -> HttpResponse:
    zone_set, attribute = get_visible(request, ZoneSet, zone_set_id), request.GET.get("attribute")
    return _tile(request, lambda *tile: maps.zone_tile(*tile, attribute=attribute), zone_set, **address)


@cache_control(private=True, max_age=300)
def _tile(request: HttpRequest, draw: Callable[..., bytes], asset: Any, zoom: int, x: int, y: int) -> HttpResponse:
    if zoom > density.MAX_ZOOM or max(x, y) >= 1 << zoom:
        raise Http404
    return HttpResponse(draw(asset, zoom, x, y), "application/vnd.mapbox-vector-tile")


def density_download(request: HttpRequest, dataset_id: int, zoom: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    if zoom > density.MAX_ZOOM:
        raise Http404
    cells = density.cells(dataset, zoom, include_filled=maps.includes_filled(dataset, request.GET))
    return csv_download(f"density-zoom-{zoom}.csv", ["longitude", "latitude", "records"], cells)


def zones_download(request: HttpRequest, zone_set_id: int) -> HttpResponseBase:
    return file_download("zones.geojson", zones.as_geojson(get_visible(request, ZoneSet, zone_set_id)))


def model_file(request: HttpRequest, model_id: int, name: str) -> HttpResponseBase:
    return stored_file(get_visible(request, SavedModel, model_id), name)


def stored_file(owner: Any, name: str) -> HttpResponseBase:
    """One of the files of an asset or a job."""
    if name not in owner.files:
        raise Http404
    return file_download(name, default_storage.open(f"{owner.folder}/{name}"))
