from django.urls import path

from apps.experiments.views import compare, sweeps

urlpatterns = [
    path("projects/<int:project_id>/sweeps/", sweeps.sweep_list, name="sweeps"),
    path("projects/<int:project_id>/sweeps/new/", sweeps.new_sweep, name="new-sweep"),
    path("projects/<int:project_id>/sweeps/<int:sweep_id>/", sweeps.sweep, name="sweep"),
    path("projects/<int:project_id>/sweeps/<int:sweep_id>/runs.csv", sweeps.download, name="sweep-download"),
    path("projects/<int:project_id>/sweeps/<int:sweep_id>/cancel/", sweeps.cancel, name="cancel-sweep"),
    path("projects/<int:project_id>/runs/", compare.compare, name="compare-runs"),
    path("projects/<int:project_id>/runs.csv", compare.download, name="compare-runs-download"),
]
