from django.urls import path

from apps.catalog.views import files, tiles, tus

TILE = "tiles/<int:zoom>/<int:x>/<int:y>.mvt"

urlpatterns = [
    path("projects/<int:project_id>/uploads/", tus.start, name="start-upload"),
    path("projects/<int:project_id>/uploads/<int:length>-<uuid:key>/", tus.partial_upload, name="upload-draft"),
    path(f"datasets/<int:dataset_id>/{TILE}", tiles.dataset_tile, name="dataset-tile"),
    path("datasets/<int:dataset_id>/density/<int:zoom>.csv", files.density_download, name="density-download"),
    path(f"zones/<int:zone_set_id>/{TILE}", tiles.zone_set_tile, name="zones-tile"),
    path("zones/<int:zone_set_id>/zones.geojson", files.zones_download, name="zones-download"),
    path("models/<int:model_id>/files/<str:name>", files.model_file, name="model-file"),
]
