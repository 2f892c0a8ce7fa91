"""Downloads of assets' files and map layers."""

from typing import Any

from django.core.files.storage import default_storage
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase

from apps.accounts.access import get_visible
from apps.catalog import density, maps, zones
from apps.catalog.models import Dataset, SavedModel, ZoneSet
from apps.core.downloads import csv_download, file_download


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
