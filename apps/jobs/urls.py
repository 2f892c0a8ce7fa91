from django.urls import path

from apps.jobs import views

urlpatterns = [
    path("jobs/<int:job_id>/cancel/", views.cancel, name="cancel-job"),
    path("jobs/<int:job_id>/files/<str:name>", views.result_file, name="job-file"),
]
