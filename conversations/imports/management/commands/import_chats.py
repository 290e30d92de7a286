import time
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.management.base import BaseCommand, CommandError, CommandParser

from memoryproject.accounts.management.lookup import get_account_by_name
from memoryproject.accounts.models import User
from memoryproject.core.errors import ApplicationError

from ...actions.uploads import start_import
from ...models import Import
from ...tasks import import_runner


class Command(BaseCommand):
    help = "Imports chat files, archives or account exports into an account."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="of the account")
        parser.add_argument("files", nargs="+", type=Path)

    def handle(self, name: str, files: list[Path], **options: Any) -> None:
        owner = get_account_by_name(name)
        if errors := [f"{path}: {error}" for path in files if (error := self.import_path(owner, path))]:
            raise CommandError("\n".join(errors))

    def import_path(self, owner: User, path: Path) -> str:
        if path.is_dir():
            return "This is a folder. Zip it first."
        try:
            with path.open("rb") as file:
                job = start_import(owner, File(file), in_worker=False)
        except (ApplicationError, OSError) as error:
            return getattr(error, "strerror", None) or str(error)
        self.stdout.write(f"Importing {path}. Progress and Cancel are at {job.get_absolute_url()}.")
        import_runner.run_next_job(owner.pk)
        # Poll, because an earlier import may block this one, or a worker may have claimed it.
        while Import.objects.filter_pending().filter(pk=job.pk).exists():
            time.sleep(0.5)
            import_runner.run_next_job(owner.pk)
        if not (finished_job := Import.objects.filter(pk=job.pk).first()):
            return "The import was undone."
        self.print_report(finished_job)
        return finished_job.error

    def print_report(self, job: Import) -> None:
        for category, count in {"Chats": job.conversations, "Messages": job.messages, **job.added}.items():
            self.stdout.write(f"{category}: {count:,}")
        for category, count in job.left_out.items():
            self.stdout.write(f"Left out: {category}: {count:,}")
        for skip in job.skipped.all():
            self.stdout.write(f"Skipped {skip.name!r}: {skip.reason}")
