import hashlib
import threading
import uuid
from typing import Any, Self

import psycopg
from django.conf import settings
from django.contrib.auth import models as auth
from django.contrib.postgres.fields import ArrayField
from django.contrib.sessions.base_session import AbstractBaseSession
from django.db import OperationalError, connection, models
from django.db.models.functions import Lower

from memoryproject.core.errors import ConflictError
from memoryproject.core.outages import AccountBusyError

# Long enough for a queue of ordinary transactions to commit, and far shorter than the timeout of the pool.
EXCESS_WAITER_TIMEOUT_SECONDS = 2
_awaited_owner_ids: list[int] = []  # One item for each thread of this process that waits in `lock_account`.
_awaited_owner_ids_lock = threading.Lock()


class UserManager(auth.UserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.filter_by_username(username or "").get()

    def filter_by_username(self, username: str) -> models.QuerySet[User]:
        """Match `username` case-insensitively, since phones capitalize input. `iexact` would not use the index."""
        return self.alias(lowercase_username=Lower("username")).filter(lowercase_username=Lower(models.Value(username)))


class User(auth.AbstractUser):
    time_zone = models.CharField(max_length=64, default="UTC")
    learning_paused = models.BooleanField(default=False, help_text="Learn no new facts and leave the profile as it is.")

    objects = UserManager()  # type: ignore[misc]

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="username_in_any_case")]

    def can_manage(self, account: User) -> bool:
        """Return whether this staff member may change or erase `account`. Only superusers manage other staff."""
        return self.is_superuser or not (account.is_staff or account.is_superuser)


class AccountErased(ConflictError):
    def __init__(self) -> None:
        super().__init__("This account has been erased, so nothing was changed.", code="account_erased")


def lock_account(owner_id: int, timeout_seconds: float | None = None) -> None:
    """Exclude every other edit, erasure and worker write of this account until the transaction ends.

    `timeout_seconds` defaults to ACCOUNT_LOCK_TIMEOUT_SECONDS.
    Raises AccountBusy if the wait times out, and AccountErased if the transaction that it waited for was an erasure.
    """
    assert connection.in_atomic_block, "the lock lasts as long as the transaction"
    with connection.cursor() as cursor:
        [(acquired,)] = cursor.execute("SELECT pg_try_advisory_xact_lock(%s::bigint)", [owner_id])
    if acquired:
        return
    _wait_for_account_lock(owner_id, timeout_seconds or settings.ACCOUNT_LOCK_TIMEOUT_SECONDS)
    # Sign-up locks the id 0, which no account has.
    if owner_id and not User.objects.filter(pk=owner_id).exists():
        raise AccountErased


def _wait_for_account_lock(owner_id: int, timeout_seconds: float) -> None:
    with _awaited_owner_ids_lock:
        # The quota of write requests, plus one for the replies that are ending.
        is_excess_waiter = _awaited_owner_ids.count(owner_id) >= settings.MAX_ACCOUNT_CONNECTIONS + 1
        _awaited_owner_ids.append(owner_id)
    timeout_seconds = EXCESS_WAITER_TIMEOUT_SECONDS if is_excess_waiter else timeout_seconds
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [f"{timeout_seconds}s"])
            cursor.execute("SELECT pg_advisory_xact_lock(%s::bigint)", [owner_id])
            cursor.execute("SET LOCAL lock_timeout TO DEFAULT")
    except OperationalError as error:
        if isinstance(error.__cause__, psycopg.errors.LockNotAvailable):
            raise AccountBusyError(
                f"The lock of account {owner_id} was not free within {timeout_seconds} s."
            ) from error
        raise
    finally:
        with _awaited_owner_ids_lock:
            _awaited_owner_ids.remove(owner_id)


class OwnedQuerySet[Row: models.Model](models.QuerySet[Row]):
    """Views query through `for_user()`. A model that is owned through a parent sets `owner_path` to that lookup."""

    def for_user(self, user: Any) -> Self:
        return self.filter(**{getattr(self.model, "owner_path", "owner"): user.pk})


class Scope(models.TextChoices):
    """A permission of a token. `settings.TOKEN_ROUTES` lists the routes of each one except ALL."""

    MEMORY_READ = "memory:read", "read memory"
    MEMORY_WRITE = "memory:write", "change memory"
    CHAT = "chat", "chat"
    ALL = "all", "everything"


def get_default_scopes() -> list[str]:
    return [Scope.ALL.value]


class Token(models.Model):
    """An API token. Only the secret's hash is stored; the secret is long and random, so SHA-256 suffices."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    scopes = ArrayField(models.CharField(max_length=12, choices=Scope), default=get_default_scopes)
    # Deleting the bound row revokes the token. SET_NULL would widen its access.
    character = models.ForeignKey(
        "characters.Character",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="Limits the token to what this character knows.",
    )
    project = models.ForeignKey(
        "conversations.Project",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="Limits the token to this project.",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_on = models.DateField(null=True, editable=False)

    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Token {self.pk}"

    @property
    def scope_labels(self) -> list[str]:
        return [str(Scope(scope).label) for scope in self.scopes]

    def has_scope(self, scope: str) -> bool:
        return scope in self.scopes or Scope.ALL in self.scopes

    @staticmethod
    def hash_secret(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()


class Session(AbstractBaseSession):
    owner = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")

    objects = OwnedQuerySet.as_manager()  # type: ignore[misc]

    def __str__(self) -> str:
        # The default would expose the session key, which is a credential.
        return "Session"


class ErasureReceipt(models.Model):
    """Records that an account was erased, without identifying the account."""

    class Requester(models.TextChoices):
        OWNER = "owner", "Its owner"
        STAFF = "staff", "Staff, in the admin"
        COMMAND = "command", "The erase_account command"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    erased_at = models.DateTimeField(auto_now_add=True)
    requested_by = models.CharField(max_length=7, choices=Requester)
    row_counts = models.JSONField(help_text="The number of deleted rows by table.")
    file_count = models.PositiveIntegerField(help_text="The number of deleted uploads.")

    class Meta:
        verbose_name = "receipt"

    def __str__(self) -> str:
        return f"Receipt {self.pk}"
