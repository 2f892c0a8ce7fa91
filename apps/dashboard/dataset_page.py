from django.http import HttpRequest, HttpResponse

from apps.accounts.access import get_visible
from apps.catalog import maps
from apps.catalog.models import Dataset
from apps.dashboard.asset_pages import asset_page


def dataset(request: HttpRequest, dataset_id: int) -> HttpResponse:
    dataset = get_visible(request, Dataset, dataset_id)
    hours = [{"hour": hour, "records": records} for hour, records in enumerate(dataset.records_by_hour)]
    chart = {
        "height": 190,
        "marginLeft": 44,
        "x": {"label": "Local hour", "ticks": list(range(0, 24, 3)), "type": "band"},
        "y": {"label": "Records", "grid": True, "tickFormat": "~s"},
        "marks": [
            {
                "mark": "barY",
                "data": hours,
                "x": "hour",
                "y": "records",
                "fill": "var(--model)",
                "tip": {"format": {"y": ","}},
            }
        ],
    }
    return asset_page(request, dataset, {"map": maps.dataset_map(dataset), "hours": chart})
