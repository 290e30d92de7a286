from django.core.management.base import CommandError

from ..models import User


def get_account_by_name(name: str) -> User:
    try:
        return User.objects.get_by_natural_key(name)
    except User.DoesNotExist:
        raise CommandError(f"There is no account named {name!r}.") from None
