"""The permission group that `migrate` creates for staff."""

from typing import Any

from django.contrib.auth.models import Group, Permission
from django.db import connections, transaction
from django.db.models import Q

STAFF_GROUP_NAME = "Staff"
# Codenames by app label. The audit trail quotes the profile, so it needs `read_content`.
STAFF_PERMISSIONS = {
    "accounts": ["view_user", "add_user", "change_user", "delete_user", "view_erasurereceipt"],
    "admin": ["view_logentry"],
    "llm": ["view_accountquota", "add_accountquota", "change_accountquota", "view_usage"],
    "profile": ["view_change"],
    "staff": ["read_content", "view_contentaccess"],
}


def create_staff_group(using: str, **kwargs: Any) -> None:
    """Handle `post_migrate`. An existing group keeps the permissions that a superuser gave it."""
    if Group._meta.db_table not in connections[using].introspection.table_names():
        return  # `migrate` was run for a single app.
    is_listed = Q()
    for app_label, codenames in STAFF_PERMISSIONS.items():
        is_listed |= Q(content_type__app_label=app_label, codename__in=codenames)
    permissions = Permission.objects.using(using).filter(is_listed)
    if len(permissions) < sum(map(len, STAFF_PERMISSIONS.values())):
        return  # Some apps still have unapplied migrations.
    with transaction.atomic(using):
        group, created = Group.objects.using(using).get_or_create(name=STAFF_GROUP_NAME)
        if created:
            group.permissions.add(*permissions)
