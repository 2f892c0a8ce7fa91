from django.urls import path

from apps.dashboard import asset_pages, dataset_page, job_pages, project_pages

urlpatterns = [
    path("", project_pages.home, name="home"),
    path("projects/<int:project_id>/", project_pages.overview, name="project"),
    path("projects/<int:project_id>/jobs/", job_pages.job_list, name="jobs"),
    path("projects/<int:project_id>/run/<slug:kind_name>/", job_pages.run, name="run"),
    path("jobs/<int:job_id>/", job_pages.job, name="job"),
    path("datasets/<int:dataset_id>/", dataset_page.dataset, name="dataset"),
    path("zones/<int:zone_set_id>/", asset_pages.zone_set, name="zones"),
    path("models/<int:model_id>/", asset_pages.model, name="model"),
]
