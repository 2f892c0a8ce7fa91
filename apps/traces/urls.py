from django.urls import path

from apps.traces import views

urlpatterns = [
    path("datasets/<int:dataset_id>/health/", views.health, name="dataset-health"),
    path("datasets/<int:dataset_id>/days.csv", views.download_days, name="days-download"),
]
