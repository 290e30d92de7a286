from django.apps import AppConfig


class DiaryConfig(AppConfig):
    name = "usermemory.diary"

    def ready(self) -> None:
        from characters.extensions import register_extension, register_tab

        from . import receivers  # noqa: F401
        from .card import DiaryExtension

        register_extension(DiaryExtension())
        register_tab("diary", "Memories")
