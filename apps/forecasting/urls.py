from django.urls import path

from apps.forecasting.views import embeddings, forecast

urlpatterns = [
    path("models/<int:model_id>/embeddings/", embeddings.embeddings, name="embeddings"),
    path("models/<int:model_id>/embeddings/zones.json", embeddings.zones, name="embeddings-zones"),
    path("models/<int:model_id>/embeddings/<slug:table>.csv", embeddings.table_download, name="embeddings-table"),
    path("jobs/<int:job_id>/forecast/zones.geojson", forecast.zones, name="forecast-zones"),
    path("jobs/<int:job_id>/forecast/counts.bin", forecast.counts, name="forecast-counts"),
]
