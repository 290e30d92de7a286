import os
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandParser

from memoryproject.embedded.backup import restore_backup
from memoryproject.embedded.errors import exit_on_error


class Command(BaseCommand):
    help = "Restore a backup into an empty DATA_DIR, or into the empty database that DATABASE_URL names."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, help="A file that `backup` wrote.")

    def handle(self, *args: Any, path: Path, **options: Any) -> None:
        with exit_on_error("restore", "Check the file's name and the free space."):
            manifest = restore_backup(path)
        self.stdout.write(f"Restored into {settings.DATA_DIR}. {manifest} Start the server.")
        if os.environ.get("SECRET_KEY") or not manifest.has_key:
            self.stdout.write("SECRET_KEY must be as it was, or the keys of connections have to be entered again.")
