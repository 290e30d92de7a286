import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from memoryproject.core.errors import ApplicationError

from ...erasure import count_rows, erase_account, name_row_counts
from ...models import ErasureReceipt
from ..lookup import get_account_by_name


class Command(BaseCommand):
    help = "Counts what an account owns, asks, and then erases it for good."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--yes", action="store_true", help="do not ask")

    def handle(self, name: str, yes: bool, **options: Any) -> None:
        owner = get_account_by_name(name)
        for table_name, row_count in name_row_counts(count_rows(owner)):
            self.stdout.write(f"{row_count:>12,}  {table_name}")
        if not yes and not (sys.stdin.isatty() and input("Type the name again to erase all this: ").strip() == name):
            raise CommandError("Nothing was erased. To go ahead without being asked, add --yes.")
        try:
            receipt = erase_account(owner, ErasureReceipt.Requester.COMMAND)
        except ApplicationError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Erased. Receipt: {receipt.pk}")
