from typing import Any

from django.core.management import BaseCommand, CommandParser

from memoryproject.embedded.server import run_server


class Command(BaseCommand):
    help = "Install, start and supervise everything that the server needs. See docs/operating.md."
    # System checks import every view, which would stay in memory for the lifetime of the supervisor.
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--only-models",
            action="store_true",
            help="Only download the embedder and run the starter model. The other services run elsewhere.",
        )

    def handle(self, *args: Any, only_models: bool, **options: Any) -> None:
        run_server(only_models)
