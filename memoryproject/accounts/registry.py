"""The registry of tables. Each app's `portability.py` registers every table as exported, erased or impersonal.

Export, restore and erasure use only these registrations. docs/architecture.md shows how to add one.

Labels and field names are stored in exports, import records and erasure receipts, so they never change. They are pinned
in tests/export_format.txt.
"""

import dataclasses
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Protocol

from django.core.exceptions import ImproperlyConfigured
from django.db import models
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac
from django.utils.module_loading import autodiscover_modules

from .models import User

Model = type[models.Model]


class RestoreContext(Protocol):
    """The interface that a restore passes to a table's import hook."""

    owner: User
    skipped_counts: Counter[str]  # Counts of skipped data by description, for the import report.

    def map_id(self, model: Model, exported_id: Any) -> int:
        """Map an exported id to its local id. An id that the export lacks maps to one that no row has."""

    def is_new(self, model: Model, pk: int) -> bool:
        """Return whether this restore creates the row with the local id `pk`."""


@dataclass(frozen=True)
class Table:
    """A table with personal data, whose rows are erased with their account."""

    model: Any
    # The table's name in stored data. It stays the same when the model is renamed.
    label: str
    # Selects the account's rows if `path` cannot, or would be slow.
    find_rows: Callable[[User], QuerySet] | None = None
    # The account's rows that are deleted but not yet purged. Only erasure sees them.
    find_unpurged: Callable[[User], QuerySet] | None = None
    path: str = "owner"
    title: str = ""  # The display name, if the model's plural name would be unclear to users.
    exported: bool = False
    restored: bool = False
    # Server-specific fields that are not exported. Restored rows get their defaults.
    omit: Sequence[str] = ()
    # Maps the name of a renamed model field, many-to-many fields included, to the name that exports use for it.
    archive_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Names of fields that older exports contain and that are no longer exported. A restore ignores their values.
    removed_fields: Sequence[str] = ()
    # Fields that hold an id or an array of ids but are not foreign keys. 0 means no row.
    ids: Mapping[str, Model] = dataclasses.field(default_factory=dict)
    # Help texts of the keys that the export hook adds to each row. The import hook reads them as attributes.
    extra: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # For a table that is not restored: returns the import report's text for an exported row, or "".
    describe_skipped_row: Callable[[dict[str, Any]], str] | None = None
    # A foreign key whose target must be skipped if this row is skipped.
    required_by: str = ""
    # Filters the rows restored from an older export to those that can still receive new child rows.
    filter_extensible: Callable[[QuerySet], QuerySet] = QuerySet.all
    # The export hook. Mutates a batch of rows, as dicts, before they are written.
    before_export: Callable[[User, list[dict[str, Any]]], None] | None = None
    # The import hook. Adjusts a batch of unsaved rows and returns those to insert.
    before_restore: Callable[[RestoreContext, list[Any]], list[Any]] | None = None
    # Called with the new rows after all tables are restored, under the account lock.
    after_restore: Callable[[User, QuerySet], None] | None = None
    # Removes rows that an import created. By default, rows with an `owner` are deleted with cascade.
    undo: Callable[[User, QuerySet], object] | None = None

    @property
    def name(self) -> str:
        return self.title or str(self.model._meta.verbose_name_plural)

    @property
    def fields(self) -> list[Any]:
        """The fields that an export includes."""
        return [
            field
            for field in self.model._meta.concrete_fields
            if field.name not in self.omit and field.related_model is not User
        ]

    @cached_property
    def archive_name_by_field(self) -> dict[str, str]:
        """The name in exports of each of `fields` and `extra`, by its name in the code."""
        names = {field.name: field.name for field in self.fields} | {name: name for name in self.extra}
        if self.model._meta.auto_created:
            # Django names the foreign keys of a many-to-many table after the two models, so use their labels.
            for key in (field for field in self.fields if field.is_relation):
                prefix = key.name.removesuffix(key.related_model._meta.model_name)
                names[key.name] = prefix + get_label(key.related_model).partition(".")[2]
        return {name: self.archive_names.get(name, default) for name, default in names.items()}

    def get_rows(self, owner: User) -> QuerySet:
        return self.find_rows(owner) if self.find_rows else self.model._default_manager.filter(**{self.path: owner.pk})


@dataclass(frozen=True)
class ReferenceMapping:
    """How the references that replies store for one memory source are remapped on export and restore."""

    model: Model
    # An exported reference is `offset + id * scale + remainder`, with `remainder < scale`.
    scale: int = 1
    offset: int = 0
    # Converts stored references to that form, if they differ from it.
    before_export: Callable[[User, set[int]], Mapping[int, int]] | None = None

    def remap_reference(self, ids: RestoreContext, reference: int) -> int:
        exported_id, remainder = divmod(max(reference - self.offset, 0), self.scale)
        return exported_id and self.offset + ids.map_id(self.model, exported_id) * self.scale + remainder


_tables: dict[Model, Table] = {}
_impersonal_models: set[Model] = set()
reference_mappings: dict[str, ReferenceMapping] = {}


def register_exported_model(model: Model, label: str, restored: bool = True, **options: Any) -> None:
    """Register a table that is exported and erased. If possible, register it after the tables that it references."""
    _register_table(model, label, exported=True, restored=restored, **options)


def register_erased_model(model: Model, label: str, **options: Any) -> None:
    """Register a table that is erased but not exported, such as secrets, indexes or jobs."""
    _register_table(model, label, **options)


def register_impersonal_models(*model_classes: Model) -> None:
    _impersonal_models.update(model_classes)


def register_undo_hook(model: Model, undo: Callable[[User, QuerySet], object]) -> None:
    """Set the `undo` hook of a table that a lower-level app registered."""
    _tables[model] = replace(_tables[model], undo=undo)


def _register_table(model: Model, label: str, **options: Any) -> None:
    table = Table(model, label, **{"path": getattr(model, "owner_path", "owner"), **options})
    _tables[model] = table
    for relation in model._meta.local_many_to_many:
        through: Any = relation.remote_field.through
        if through._meta.auto_created:
            path = f"{relation.m2m_field_name()}__{table.path}"
            through_label = f"{label}_{table.archive_names.get(relation.name, relation.name)}"
            _register_table(through, through_label, path=path, exported=table.exported, restored=table.restored)


@cache
def get_tables() -> dict[str, Table]:
    """Return every registered table by its label, in registration order."""
    autodiscover_modules("portability")
    label_counts = Counter(table.label for table in _tables.values())
    if duplicates := [label for label, count in label_counts.items() if count > 1]:
        raise ImproperlyConfigured(f"More than one table is declared with each of the labels {duplicates}.")
    return {table.label: table for table in _tables.values()}


def get_label(model: Model) -> str:
    """Return the label of `model`. Stored data must use it instead of `_meta.label_lower`, which follows renames."""
    get_tables()
    return _tables[model].label


def is_registered(model: Model) -> bool:
    return any(table.model is model for table in get_tables().values()) or model in _impersonal_models


def mask_uuid(value: uuid.UUID, owner: User) -> uuid.UUID:
    """Convert a UUID to or from its exported form. The XOR mask is per account, so a file cannot forge another's."""
    return uuid.UUID(int=value.int ^ _get_uuid_mask(owner.pk))


def is_uuid_field(field: Any) -> bool:
    return isinstance(getattr(field, "base_field", field), models.UUIDField)


def mask_field_value(value: Any, owner: User) -> Any:
    """Apply `mask_uuid` to a UUID, its string form, or a list of either."""
    if isinstance(value, list):
        return [mask_field_value(item, owner) for item in value]
    return None if value is None else mask_uuid(uuid.UUID(str(value)), owner)


@cache
def _get_uuid_mask(owner_id: int) -> int:
    return int.from_bytes(salted_hmac("portable uuid", str(owner_id), algorithm="sha256").digest()[:16])
