from django.apps import AppConfig


class RecallConfig(AppConfig):
    name = "usermemory.recall"

    def ready(self) -> None:
        from .. import partitions  # noqa: F401
        from . import receivers, warmup  # noqa: F401
