from django.apps import AppConfig


class ImportsConfig(AppConfig):
    name = "conversations.imports"

    def ready(self) -> None:
        from . import receivers  # noqa: F401
