import secrets
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils.crypto import salted_hmac

from memoryproject.core.errors import ConflictError

from .models import Token, User, lock_account


def get_setup_path() -> str | None:
    """Return the URL path that creates the first staff account, or None if a staff account exists."""
    if User.objects.filter(is_staff=True).exists():
        return None
    return reverse("setup", args=[salted_hmac("first account", "", algorithm="sha256").hexdigest()[:32]])


@transaction.atomic
def create_first_account(user: User) -> User:
    lock_account(0)  # No account has id 0, so this lock only serializes concurrent setup requests.
    if get_setup_path() is None:
        raise ConflictError("This link has been used. Sign in instead.", code="link_used")
    user.is_staff = user.is_superuser = True
    user.save()
    return user


def issue_token(owner: User, name: str, **restrictions: Any) -> tuple[Token, str]:
    """Create an API token and return it with its secret. Only the secret's hash is stored.

    `restrictions` sets `scopes` and the binding. Without them, the token has full access.
    """
    secret = "mp_" + secrets.token_urlsafe(32)
    return owner.tokens.create(name=name, digest=Token.hash_secret(secret), **restrictions), secret
