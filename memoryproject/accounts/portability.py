"""Registers this app's tables, and those of Django and third-party libraries."""

from functools import partial, reduce
from operator import or_
from typing import Any

from axes.models import AccessAttempt, AccessAttemptExpiration, AccessFailureLog, AccessLog
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.db.models import Q, QuerySet

from memoryproject.core.models import FormSubmission

from .models import ErasureReceipt, Session, Token, User
from .registry import register_erased_model, register_exported_model, register_impersonal_models


def find_admin_log_entries(owner: User) -> QuerySet[LogEntry]:
    """Return the entries written by `owner` or about their account. Other entries identify rows only by id."""
    is_about_owner = Q(content_type=ContentType.objects.get_for_model(User), object_id=str(owner.pk))
    return LogEntry.objects.filter(Q(user=owner) | is_about_owner)


def find_sign_in_records(model: Any, owner: User, field: str = "username") -> QuerySet:
    # Users also try to sign in with their e-mail address.
    names = filter(None, [owner.username, owner.username.upper().lower(), owner.email])
    return model.objects.filter(reduce(or_, (Q(**{f"{field}__iexact": name}) for name in names)))


def describe_skipped_token(token: dict[str, Any]) -> str:
    return (
        f"The API token “{str(token.get('name'))[:100]}”, which opens only its own server. Make a new one in Settings"
    )


register_erased_model(
    User, "accounts.user", path="pk", title="account"
)  # An export stores its settings in the manifest.
register_erased_model(Session, "accounts.session")
register_erased_model(FormSubmission, "core.formsubmission", title="idempotency keys of submitted forms")
register_exported_model(
    Token,
    "accounts.token",
    restored=False,
    omit=["digest"],
    title="API tokens",
    describe_skipped_row=describe_skipped_token,
)
register_erased_model(LogEntry, "admin.logentry", find_rows=find_admin_log_entries, title="entries in the admin log")
register_erased_model(
    AccessAttemptExpiration,
    "axes.accessattemptexpiration",
    find_rows=partial(find_sign_in_records, AccessAttemptExpiration, field="access_attempt__username"),
)
register_erased_model(AccessAttempt, "axes.accessattempt", find_rows=partial(find_sign_in_records, AccessAttempt))
register_erased_model(AccessLog, "axes.accesslog", find_rows=partial(find_sign_in_records, AccessLog))
register_erased_model(
    AccessFailureLog, "axes.accessfailurelog", find_rows=partial(find_sign_in_records, AccessFailureLog)
)
register_impersonal_models(ErasureReceipt, Group, Group.permissions.through, Permission, ContentType)
