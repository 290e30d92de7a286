from collections.abc import Iterable

from axes.utils import reset as reset_lockout
from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from memoryproject.accounts.forms import get_lockout_username
from memoryproject.accounts.models import User
from memoryproject.core.errors import ApplicationError

from .models import READ_CONTENT, ContentAccess


def log_content_access(reader: User, owner_ids: Iterable[int], description: str) -> None:
    other_owner_ids = {*owner_ids} - {reader.pk}
    ContentAccess.objects.bulk_create(
        ContentAccess(reader=reader, owner_id=pk, description=description) for pk in other_owner_ids
    )


def invite_user(username: str) -> str:
    """Create an account without a usable password, and return the URL path at which its owner sets one."""
    return _build_password_path(User.objects.create_user(username))


@transaction.atomic
def reset_account(staff: User, account: User) -> str:
    """Invalidate the account's password, sessions and tokens. Returns a URL path that sets a new password."""
    _check_can_manage(staff, account)
    if not staff.has_perm(READ_CONTENT):
        raise ApplicationError(
            "The link would open their chats to you, so this needs the permission to read content.",
            code="permission_denied",
        )
    account.set_unusable_password()
    account.save(update_fields=["password"])
    account.tokens.all().delete()
    reset_lockout(username=get_lockout_username(None, {"username": account.username}))
    log_content_access(staff, [account.pk], "a link that resets the password")
    return _build_password_path(account)


def set_active(staff: User, account: User, is_active: bool) -> None:
    """Enable or disable `account`. Disabling keeps its data but immediately invalidates its sessions and tokens."""
    _check_can_manage(staff, account)
    account.is_active = is_active
    account.save(update_fields=["is_active"])


def _check_can_manage(staff: User, account: User) -> None:
    if account == staff:
        raise ApplicationError("That is your own account. Change its password under Settings.", code="own_account")
    if not staff.can_manage(account):
        raise ApplicationError("Only a superuser may do this to another member of staff.", code="permission_denied")


def _build_password_path(account: User) -> str:
    encoded_id = urlsafe_base64_encode(str(account.pk).encode())
    return reverse("choose_password", args=[encoded_id, default_token_generator.make_token(account)])
