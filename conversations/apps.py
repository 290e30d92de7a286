from django.apps import AppConfig


class ConversationsConfig(AppConfig):
    name = "conversations"

    def ready(self) -> None:
        from .actions import members  # noqa: F401  (registers its signal receivers)
