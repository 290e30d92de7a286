"""Validates the table labels and field names of an account export, so that no data in it is silently skipped."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from memoryproject.core.errors import ApplicationError

from . import registry
from .archives import Archive

MAX_QUOTED_NAME_LENGTH = 60
UPGRADE_ADVICE = "Nothing was imported. If the export is from a newer version, upgrade this server first."


def build_invalid_export_error(problem: str) -> ApplicationError:
    return ApplicationError(f"{problem} Export the account again.", code="invalid_export")


def check_archive_names(archive: Archive, directory: PurePosixPath, manifest: dict[str, Any]) -> None:
    """Raise `ApplicationError` if `manifest`, or a table file under `directory`, names an unknown table or field."""
    tables = registry.get_tables()
    file_labels = [
        path.stem for path in archive.members if path.parent == directory / "tables" and path.suffix == ".jsonl"
    ]
    for label in [*manifest["tables"], *file_labels]:
        if label not in tables or not tables[label].exported:
            raise ApplicationError(
                f"This export has the unknown table {label[:MAX_QUOTED_NAME_LENGTH]!r}. {UPGRADE_ADVICE}",
                code="unknown_export_table",
            )
        description = manifest["tables"].get(label)
        if not isinstance(description, dict) or not isinstance(description.get("fields"), dict):
            raise build_invalid_export_error(f"The table {label} is not described in this export's manifest.")
        _check_field_names(tables[label], description["fields"])


def translate_row(table: registry.Table, row: Any) -> Any:
    """Return `row` keyed by the model's field names. A value that is not a dict is left for the caller to reject."""
    if not isinstance(row, dict):
        return row
    translated = {name: row[key] for name, key in table.archive_name_by_field.items() if key in row}
    if len(translated) < len(row):
        _check_field_names(table, row)
    return translated


def _check_field_names(table: registry.Table, names: Iterable[str]) -> None:
    known_names = {*table.archive_name_by_field.values(), *table.removed_fields}
    for name in names:
        if name not in known_names:
            raise ApplicationError(
                f"The table {table.label} has the unknown field {name[:MAX_QUOTED_NAME_LENGTH]!r}. {UPGRADE_ADVICE}",
                code="unknown_export_field",
            )
