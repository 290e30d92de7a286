from django.apps import AppConfig


class SummaryConfig(AppConfig):
    name = "usermemory.summary"

    def ready(self) -> None:
        from . import receivers  # noqa: F401
