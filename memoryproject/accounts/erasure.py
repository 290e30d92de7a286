"""Deletes an account's rows from every table, and its uploaded files."""

from collections import Counter

from django.core.files.storage import default_storage
from django.db import IntegrityError, OperationalError, connection, models, transaction
from django.utils.text import capfirst

from memoryproject.core.errors import ApplicationError, ConflictError

from . import registry
from .models import ErasureReceipt, User, lock_account

MAX_ATTEMPTS = 3


def count_rows(owner: User, exported_only: bool = False) -> dict[str, int]:
    """Return the number of the account's rows by table label, omitting empty tables."""
    tables = [table for table in registry.get_tables().values() if table.exported or not exported_only]
    return {table.label: count for table in tables if (count := table.get_rows(owner).count())}


def name_row_counts(counts: dict[str, int]) -> list[tuple[str, int]]:
    """Return (display name, row count) pairs, omitting many-to-many tables."""
    tables = [registry.get_tables()[label] for label in counts]
    return [(table.name, counts[table.label]) for table in tables if not table.model._meta.auto_created]


def list_receipt_rows(receipt: ErasureReceipt) -> list[tuple[str, int]]:
    """Return (name, row count) pairs, sorted by name, whose counts add up to the receipt's total."""
    row_counts: Counter[str] = Counter()
    for label, row_count in receipt.row_counts.items():
        # A receipt outlives upgrades, so it may name a table that no longer exists.
        table = registry.get_tables().get(label)
        name = label
        if table:
            name = "links between rows" if table.model._meta.auto_created else table.name
        row_counts[capfirst(name)] += row_count
    return sorted(row_counts.items(), key=lambda row: row[0].casefold())


def _check_erasable(owner: User) -> None:
    other_accounts = User.objects.exclude(pk=owner.pk)
    # Without a staff account, the setup link would become valid again.
    if owner.is_staff and other_accounts.exists() and not other_accounts.filter(is_staff=True).exists():
        raise ConflictError(
            "This is the only staff account. Make another account staff first, or erase the others.",
            code="last_staff_account",
        )


def check_confirmation(owner: User, confirmation: str) -> None:
    if confirmation.strip().casefold() != owner.username.casefold():
        raise ApplicationError(
            "To confirm, give the account's user name exactly. Nothing was erased.", code="confirmation_mismatch"
        )


def erase_own_account(owner: User, confirmation: str) -> ErasureReceipt:
    check_confirmation(owner, confirmation)
    return erase_account(owner, ErasureReceipt.Requester.OWNER)


def erase_account(owner: User, requested_by: ErasureReceipt.Requester) -> ErasureReceipt:
    """Erase `owner` atomically. A worker that is still processing the account then finds no sources to write for."""
    for _ in range(MAX_ATTEMPTS - 1):
        try:
            return _erase_atomically(owner, requested_by)
        except IntegrityError, OperationalError:
            # A write that takes no account lock, such as a usage row, committed concurrently.
            continue
    return _erase_atomically(owner, requested_by)


@transaction.atomic
def _erase_atomically(owner: User, requested_by: ErasureReceipt.Requester) -> ErasureReceipt:
    lock_account(owner.pk)
    if not User.objects.select_for_update().filter(pk=owner.pk).first():
        raise ConflictError("This account has already been erased.", code="account_erased")
    _check_erasable(owner)
    # Delete rows that are selected through a parent before that parent. Foreign key checks are deferred.
    tables = sorted(registry.get_tables().values(), key=lambda table: (-_get_depth(table), not table.find_rows))
    file_names = [name for table in tables for name in _list_file_names(table, owner)]
    # Counted first: a DELETE does not report the rows that Postgres removes by ON DELETE CASCADE.
    row_counts = count_rows(owner)
    for table in tables:
        for find_rows in filter(None, [table.get_rows, table.find_unpurged]):
            _delete_without_loading(find_rows(owner))
    for relation in User._meta.get_fields(include_hidden=True):
        # Keep the records of their actions as staff on other accounts, anonymized.
        if isinstance(relation, models.ManyToOneRel) and relation.on_delete is models.SET_NULL:
            rows = relation.related_model._base_manager.filter(**{relation.field.name: owner.pk})
            rows.update(**{relation.field.name: None})
    connection.check_constraints()
    # Delete files before the commit, since a crash after it would leave them orphaned.
    for name in file_names:
        default_storage.delete(name)
    return ErasureReceipt.objects.create(requested_by=requested_by, row_counts=row_counts, file_count=len(file_names))


def _get_depth(table: registry.Table) -> int:
    """Return the length of the chain of parents from the table to the account table."""
    if table.model is User:
        return 0
    parent_name, separator, _ = table.path.partition("__")
    if not separator:
        return 1
    parent_model = table.model._meta.get_field(parent_name).related_model
    return 1 + _get_depth(registry.get_tables()[registry.get_label(parent_model)])


def _delete_without_loading(get_rows: models.QuerySet) -> None:
    """Delete `rows` in one statement. `QuerySet.delete()` would load each row to cascade and to send signals."""
    table_name, key_column = map(
        connection.ops.quote_name, [get_rows.model._meta.db_table, get_rows.model._meta.pk.column]
    )
    subquery, parameters = get_rows.order_by().values("pk").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {table_name} WHERE {key_column} IN ({subquery})", parameters)


def _list_file_names(table: registry.Table, owner: User) -> list[str]:
    fields = [field.name for field in table.model._meta.concrete_fields if isinstance(field, models.FileField)]
    return [name for row in table.get_rows(owner).values_list(*fields) for name in row if name] if fields else []
