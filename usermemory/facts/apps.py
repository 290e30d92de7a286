from django.apps import AppConfig


class FactsConfig(AppConfig):
    name = "usermemory.facts"

    def ready(self) -> None:
        from . import receivers  # noqa: F401
