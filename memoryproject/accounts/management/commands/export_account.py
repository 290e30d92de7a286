import os
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from ...export import write_export
from ..lookup import get_account_by_name


class Command(BaseCommand):
    help = "Writes everything that an account owns to a new ZIP file."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("file", type=Path)

    def handle(self, name: str, file: Path, **options: Any) -> None:
        owner = get_account_by_name(name)
        try:
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise CommandError(f"Cannot make {file}: {error.strerror}.") from None
        try:
            with open(descriptor, "wb") as stream:
                write_export(owner, stream)
        except BaseException:
            file.unlink()
            raise
        self.stdout.write(f"Wrote {file}.")
