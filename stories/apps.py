from importlib import import_module

from django.apps import AppConfig


class StoriesConfig(AppConfig):
    name = "stories"

    def ready(self) -> None:
        # These register a signal receiver and the models of the subpackages.
        for name in ("costs", "codex.models", "continuity.models", "editor.models", "recall.models"):
            import_module(f"{self.name}.{name}")
