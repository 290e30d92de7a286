from django.apps import AppConfig


class TimelineConfig(AppConfig):
    name = "usermemory.timeline"

    def ready(self) -> None:
        from . import receivers  # noqa: F401
