from django.urls import path

from apps.entropy import views

ROW = "jobs/<int:job_id>/entropy/<int:row_id>"

urlpatterns = [
    path("jobs/<int:job_id>/entropy/zones.json", views.zones, name="entropy-zones"),
    path("jobs/<int:job_id>/entropy/<slug:table>.csv", views.table_download, name="entropy-table"),
    path(f"{ROW}/belief.json", views.belief, name="entropy-belief"),
    path(f"{ROW}/ratios.json", views.ratios, name="entropy-ratios"),
    path(f"{ROW}/pin.json", views.pin, name="entropy-pin"),
    path(f"{ROW}/keep.json", views.keep, name="entropy-keep"),
]
