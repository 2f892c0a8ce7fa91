from django.urls import path

from apps.linking import views

urlpatterns = [path("jobs/<int:job_id>/linking/<slug:table>.csv", views.table_download, name="linking-table")]
