from django.urls import path

from apps.catalog import resumable, views

TILE = "tiles/<int:zoom>/<int:x>/<int:y>.mvt"

urlpatterns = [
    path("projects/<int:project_id>/uploads/", resumable.start, name="start-upload"),
    path("projects/<int:project_id>/uploads/<int:length>-<uuid:key>/", resumable.draft, name="upload-draft"),
    path(f"datasets/<int:dataset_id>/{TILE}", views.dataset_tile, name="dataset-tile"),
    path("datasets/<int:dataset_id>/density/<int:zoom>.csv", views.density_download, name="density-download"),
    path(f"zones/<int:zone_set_id>/{TILE}", views.zone_set_tile, name="zones-tile"),
    path("zones/<int:zone_set_id>/zones.geojson", views.zones_download, name="zones-download"),
    path("models/<int:model_id>/files/<str:name>", views.model_file, name="model-file"),
]
