from django.urls import path

from apps.home import pages

urlpatterns = [
    path("", pages.home, name="home"),
    path("projects/<int:project_id>/", pages.overview, name="project"),
]
