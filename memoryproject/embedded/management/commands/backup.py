from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandParser
from django.utils import timezone

from memoryproject.embedded.backup import create_backup
from memoryproject.embedded.errors import exit_on_error


class Command(BaseCommand):
    help = "Write the database, the uploads and the secret key to one file, whether or not the server is running."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", type=Path, help="A new file, or a directory in which to create a timestamped file.")

    def handle(self, *args: Any, path: Path, **options: Any) -> None:
        if path.is_dir():
            path /= f"memoryproject-{timezone.now():%Y-%m-%d-%H%M%S}.zip"
        with exit_on_error("back up", "Check the directory and its free space."):
            manifest = create_backup(path)
        if manifest.missing_uploads:
            self.stderr.write(f"Uploads that were missing, and are left out: {manifest.missing_uploads:,}")
        size_megabytes = path.stat().st_size / 1e6
        self.stdout.write(f"Backed up to {path} ({size_megabytes:,.1f} MB). {manifest}")
