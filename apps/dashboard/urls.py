from django.urls import path

from apps.dashboard import (
    asset_actions,
    asset_pages,
    dataset_page,
    erasure_pages,
    flows_panel,
    health,
    job_pages,
    library_page,
    run_page,
    track_panel,
    worker_pages,
)

urlpatterns = [
    path("health/", health.health, name="health"),
    path("projects/<int:project_id>/jobs/", job_pages.job_list, name="jobs"),
    path("projects/<int:project_id>/run/<slug:kind_name>/", run_page.run, name="run"),
    path("projects/<int:project_id>/workers/", worker_pages.workers, name="workers"),
    path("jobs/<int:job_id>/", job_pages.job, name="job"),
    path("datasets/<int:dataset_id>/", dataset_page.dataset, name="dataset"),
    path("datasets/<int:dataset_id>/figures.csv", dataset_page.figures, name="figures-download"),
    path("datasets/<int:dataset_id>/flows.csv", flows_panel.download, name="flows-download"),
    path("datasets/<int:dataset_id>/track.csv", track_panel.download, name="track-download"),
    path("zones/<int:zone_set_id>/", asset_pages.zone_set, name="zones"),
    path("models/<int:model_id>/", asset_pages.model, name="model"),
    path("models/<int:model_id>/embeddings/", asset_pages.embeddings, name="embeddings"),
    path("files/<int:upload_id>/", asset_pages.upload, name="upload"),
    path("projects/<int:project_id>/assets/", library_page.library, name="assets"),
    path("assets/<int:asset_id>/edit/", asset_actions.edit, name="edit-asset"),
    path("assets/<int:asset_id>/move/", asset_actions.move, name="move-asset"),
    path("assets/<int:asset_id>/delete/", asset_actions.delete, name="delete-asset"),
    path("mappings/<int:mapping_id>/delete/", library_page.delete_mapping, name="delete-mapping"),
    path("datasets/<int:dataset_id>/erase/", erasure_pages.erase, name="erase"),
    path("erasures/<int:erasure_id>/", erasure_pages.erasure, name="erasure"),
]
