from django.urls import path

from apps.home import views

urlpatterns = [
    path("", views.home, name="home"),
    path("projects/<int:project_id>/", views.overview, name="project"),
]
