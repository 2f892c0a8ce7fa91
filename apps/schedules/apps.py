from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class SchedulesConfig(AppConfig):
    name = "apps.schedules"

    def ready(self) -> None:
        autodiscover_modules("recipes")
