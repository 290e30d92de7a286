"""Restores an account export into another account.

The file is untrusted. Every id is replaced by a newly reserved one, every owner by the target account and every file
by a new upload, so that the export cannot reference another account's data.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import DataError, IntegrityError, connection, models

from memoryproject.core.bulk import build_id_subquery, copy_rows, reserve_ids
from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import load_json

from . import registry
from .archive_names import build_invalid_export_error, check_archive_names, translate_row
from .archives import Archive
from .export import BATCH_SIZE, FORMAT_NAME, FORMAT_VERSION, MANIFEST_NAME
from .forms import get_time_zone_choices
from .models import User
from .registry import Model, Table, get_label

MAX_BATCH_BYTES = 10_000_000
MAX_REPORTED_ROWS = 50
_MALFORMED_ROW_ERRORS = (ValidationError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


def find_manifest(archive: Archive) -> tuple[PurePosixPath, dict[str, Any]] | None:
    """Return the directory and manifest of the account export in `archive`, or None if it contains none."""
    for path in archive.members:
        if path.name == MANIFEST_NAME and FORMAT_NAME.encode() in (data := archive.read(path)):
            manifest = load_json(data, MANIFEST_NAME)
            if not isinstance(manifest, dict) or manifest.get("version") != FORMAT_VERSION:
                raise ApplicationError(
                    "This export is from a newer version of memoryproject. Upgrade this server first.",
                    code="export_too_new",
                )
            if not re.fullmatch(r"\w{32}", str(manifest.get("source"))) or not isinstance(manifest.get("tables"), dict):
                raise build_invalid_export_error(f"This export's {MANIFEST_NAME} is damaged.")
            return path.parent, manifest
    return None


class AccountRestore:
    """Within one transaction: call `write()`, lock the account, then call `finish()`."""

    def __init__(self, owner: User, archive: Archive, directory: PurePosixPath, manifest: dict[str, Any]) -> None:
        self.owner, self.archive, self.directory, self.manifest = owner, archive, directory, manifest
        check_archive_names(archive, directory, manifest)
        all_tables = registry.get_tables().values()
        self.tables = [table for table in all_tables if table.restored and table.label in manifest["tables"]]
        self.ids: dict[str, dict[int, int]] = defaultdict(dict)  # Table label -> exported id -> local id.
        self.created_ids: dict[str, dict[int, int]] = defaultdict(dict)  # The subset that this restore creates.
        self.excluded_ids: dict[str, set[int]] = defaultdict(set)
        self.dangling_ids: dict[Model, int] = {}
        self.stored_files: dict[PurePosixPath, str] = {}
        self.skipped_counts: Counter[str] = Counter()
        self.progress = 0.0
        self._created_id_cache: dict[Model, set[int]] = {}

    def write(self, previous_ids: Mapping[str, Mapping[int, int]], on_batch: Callable[[], None]) -> None:
        """Insert the new rows. `previous_ids` maps the rows restored from an older export, which are not changed."""
        self.ids.update({label: dict(ids) for label, ids in previous_ids.items()})
        if previous_ids:
            self._exclude_deleted_rows()
        for table in self.tables:
            self._reserve_ids(table)
        total_row_count = sum(self.manifest["tables"][table.label]["rows"] for table in self.tables)
        for table in self.tables:
            for rows in self._read_batches(table):
                self._write_batch(table, rows)
                self.progress += len(rows) / max(total_row_count, 1)
                on_batch()
        try:
            connection.check_constraints()
        except IntegrityError:
            raise build_invalid_export_error("Rows of this export name rows that it lacks.") from None

    def finish(self) -> None:
        for table in self.tables:
            if table.after_restore and (new_ids := self.created_ids[table.label]):
                table.after_restore(self.owner, filter_rows_by_id(table, self.owner, [*new_ids.values()]))
        self._restore_account_settings()
        for table in registry.get_tables().values():
            if table.describe_skipped_row and table.label in self.manifest["tables"]:
                rows = islice(self._read_table(table), MAX_REPORTED_ROWS)
                reasons = (table.describe_skipped_row(row) for row in rows if isinstance(row, dict))
                self.skipped_counts.update(filter(None, reasons))

    def read_rows(self, label: str) -> Iterator[dict[str, Any]]:
        """Yield the exported rows of the table `label` with their exported ids, if the export has that table."""
        for table in self.tables:
            if table.label == label:
                yield from self._read_table(table)

    def discard_files(self) -> None:
        for name in self.stored_files.values():
            default_storage.delete(name)

    def map_id(self, model: Model, exported_id: Any) -> int:
        if type(exported_id) is not int:
            raise ValueError(f"Expected an integer id for {get_label(model)}, got {type(exported_id).__name__}.")
        ids = self.ids[get_label(model)]
        if exported_id and exported_id not in ids:
            if not self.dangling_ids.get(model):
                self.dangling_ids[model] = reserve_ids(model, 1)[0]
            return self.dangling_ids[model]
        return exported_id and ids[exported_id]

    def is_new(self, model: Model, pk: int) -> bool:
        if model not in self._created_id_cache:
            self._created_id_cache[model] = {*self.created_ids[get_label(model)].values()}
        return pk in self._created_id_cache[model]

    @property
    def skipped_row_count(self) -> int:
        """The number of new rows skipped because they depend on a row that was deleted or changed locally."""
        return sum(len(ids - self.ids[label].keys()) for label, ids in self.excluded_ids.items())

    def _reserve_ids(self, table: Table) -> None:
        """Reserve local ids in the order of the exported ids, which also orders message versions and chat members."""
        exported_ids = [_get_exported_id(table, row) for row in self._read_table(table)]
        description = self.manifest["tables"][table.label]
        if not isinstance(description, dict) or description.get("rows") != len(exported_ids):
            raise build_invalid_export_error(f"The table {table.label} is cut off: it lacks rows.")
        unseen_ids = sorted({*exported_ids} - self.ids[table.label].keys() - self.excluded_ids[table.label])
        if isinstance(table.model._meta.pk, models.AutoField):
            self.created_ids[table.label] = dict(
                zip(unseen_ids, reserve_ids(table.model, len(unseen_ids)), strict=True)
            )
        else:
            parent = table.model._meta.pk.related_model
            self.created_ids[table.label] = {
                exported_id: self.owner.pk if parent is User else self.map_id(parent, exported_id)
                for exported_id in unseen_ids
            }
        self.ids[table.label] |= self.created_ids[table.label]

    def _exclude_deleted_rows(self) -> None:
        """Exclude the rows that were deleted locally and, transitively, the new rows that depend on them."""
        for table in self.tables:
            live_ids = {*table.filter_extensible(table.get_rows(self.owner)).values_list("pk", flat=True)}
            self.excluded_ids[table.label] = {
                exported_id for exported_id, local_id in self.ids[table.label].items() if local_id not in live_ids
            }
        previous_count = 0
        while (count := sum(map(len, self.excluded_ids.values()))) > previous_count:
            previous_count = count
            for table in self.tables:
                self._exclude_dependent_rows(table)

    def _exclude_dependent_rows(self, table: Table) -> None:
        relations = [field for field in table.fields if field.is_relation]
        required_keys = [field for field in relations if field.remote_field.on_delete is not models.SET_NULL]
        for row in self._read_table(table):
            exported_id = _get_exported_id(table, row)
            has_excluded_parent = any(self._is_excluded(field, row.get(field.name)) for field in required_keys)
            if has_excluded_parent and exported_id not in self.ids[table.label]:
                self.excluded_ids[table.label].add(exported_id)
                for field in required_keys:
                    if field.name == table.required_by and type(row.get(field.name)) is int:
                        self.excluded_ids[get_label(field.related_model)].add(row[field.name])

    def _is_excluded(self, field: Any, exported_id: Any) -> bool:
        return type(exported_id) is int and exported_id in self.excluded_ids[get_label(field.related_model)]

    def _read_table(self, table: Table) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(self._read_batches(table))

    def _read_batches(self, table: Table) -> Iterator[list[dict[str, Any]]]:
        path = self.directory / "tables" / f"{table.label}.jsonl"
        if path not in self.archive.members:
            raise build_invalid_export_error(f"This export lacks its table {table.label}.")
        rows: list[dict[str, Any]] = []
        size = 0
        with self.archive.open(path) as file:
            while line := file.readline(settings.MAX_UNPACKED_BYTES):
                if line.strip():
                    rows.append(translate_row(table, load_json(line, f"A row of {table.label}")))
                if len(rows) == BATCH_SIZE or (size := size + len(line)) > MAX_BATCH_BYTES:
                    yield rows
                    rows, size = [], 0
        yield rows

    def _write_batch(self, table: Table, get_rows: list[dict[str, Any]]) -> None:
        new_ids, fields, instances = self.created_ids[table.label], table.fields, []
        owner_values = {
            field.attname: self.owner.pk for field in table.model._meta.concrete_fields if field.related_model is User
        }
        # `copy_rows` does not call `pre_save`, which gives these fields their default.
        timestamp_fields = [
            field for field in fields if isinstance(field, models.DateField) and (field.auto_now or field.auto_now_add)
        ]
        try:
            for row in (row for row in get_rows if _get_exported_id(table, row) in new_ids):
                present_fields = [field for field in fields if field.name in row]
                values = {field.attname: self._convert_value(table, field, row[field.name]) for field in present_fields}
                instances.append(table.model(**owner_values, **values))
                for field in timestamp_fields:
                    if field.name not in row:
                        field.pre_save(instances[-1], add=True)
                vars(instances[-1]).update({name: str(row.get(name) or "") for name in table.extra})
            if instances:
                copy_rows(table.model, table.before_restore(self, instances) if table.before_restore else instances)
        except (*_MALFORMED_ROW_ERRORS, DataError, IntegrityError):
            message = f"The table {table.label} has a row that is damaged, or that clashes with one of yours."
            raise ApplicationError(f"{message} Nothing was imported.", code="invalid_export") from None

    def _convert_value(self, table: Table, field: Any, value: Any) -> Any:
        if value is None or (field.is_relation and self._is_excluded(field, value)):
            return None
        if field.is_relation:
            return self.ids[get_label(field.related_model)][value]
        if field.primary_key:
            return self.ids[table.label][value]
        if target := table.ids.get(field.name):
            if isinstance(value, list):
                return [self.map_id(target, exported_id) for exported_id in value]
            return self.map_id(target, value)
        if isinstance(field, models.FileField):
            return self._store_file(field, self.directory / value) if value else ""
        if registry.is_uuid_field(field):
            return registry.mask_field_value(value, self.owner)
        is_container = isinstance(field, models.JSONField | ArrayField) and field.default in (list, dict)
        if is_container and type(value) is not field.default:
            raise ValueError(f"{field.name}: expected a {field.default.__name__}, got {type(value).__name__}.")
        if isinstance(field, ArrayField) and not all(isinstance(item, str | int) for item in value):
            raise ValueError(f"{field.name}: expected an array of strings or integers.")
        value = field.to_python(value)
        if field.choices and value != "" and value not in dict(field.flatchoices):
            raise ValueError(f"{field.name}: the value is not one of the field's choices.")
        if isinstance(value, datetime) and not (value.tzinfo and 1900 < value.year < 3000):
            raise ValueError(f"{field.name}: expected an aware datetime with a year from 1901 to 2999.")
        return value

    def _store_file(self, field: Any, path: PurePosixPath) -> str:
        # Storing one member for many rows would bypass the limit on unpacked size.
        if path not in self.archive.members or path in self.stored_files:
            return ""
        content = ContentFile(self.archive.read(path, settings.MAX_UNPACKED_BYTES))
        self.stored_files[path] = field.storage.save(field.generate_filename(None, "restored"), content)
        return self.stored_files[path]

    def _restore_account_settings(self) -> None:
        """Copy the exported account settings, except where the local account has changed the default."""
        exported_settings, account = self.manifest.get("account"), User.objects.filter(pk=self.owner.pk)
        if not isinstance(exported_settings, dict):
            return
        for name in ("first_name", "last_name"):
            account.filter(**{name: ""}).update(**{name: str(exported_settings.get(name) or "")[:150]})
        if exported_settings.get("email") and exported_settings["email"] != self.owner.email:
            self.skipped_counts["Your e-mail address, which this server's staff set"] += 1
        if str(exported_settings.get("time_zone")) in dict(get_time_zone_choices()):
            account.filter(time_zone="UTC").update(time_zone=exported_settings["time_zone"])
        if exported_settings.get("learning_paused") is True:
            account.update(learning_paused=True)


def _get_exported_id(table: Table, row: Any) -> int:
    """Return the row's exported id. A table keyed by its owner has one row and no exported key, so its id is 1."""
    key = table.model._meta.pk
    if key.related_model is User:
        return 1
    exported_id = row.get(key.name) if isinstance(row, dict) else None
    if type(exported_id) is not int or not 0 < exported_id < 2**63:
        raise build_invalid_export_error(f"A row of {table.label} has no id.")
    return exported_id


def filter_rows_by_id(table: Table, owner: User, ids: list[int]) -> models.QuerySet:
    return table.get_rows(owner).filter(pk__in=build_id_subquery(ids))
