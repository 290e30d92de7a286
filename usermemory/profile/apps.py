from django.apps import AppConfig


class ProfileConfig(AppConfig):
    name = "usermemory.profile"

    def ready(self) -> None:
        from . import receivers  # noqa: F401
