from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from ...actions import issue_token
from ...models import User


class Command(BaseCommand):
    help = "Prints a new API token for an account."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--create", action="store_true", help="make the account if it is missing")

    def handle(self, name: str, create: bool, **options: Any) -> None:
        try:
            user = User.objects.get_by_natural_key(name)
        except User.DoesNotExist:
            if not create:
                raise CommandError(f"There is no account named {name!r}. Add --create to make it.") from None
            user = self.create_user(name)
        _, secret = issue_token(user, "Command line")
        self.stdout.write(f"Token for {user.username}: {secret}")

    def create_user(self, name: str) -> User:
        try:
            User(username=name).clean_fields(exclude=["password"])
        except ValidationError as error:
            raise CommandError(error.messages[0]) from None
        return User.objects.create_user(name)
