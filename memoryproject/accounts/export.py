"""Writes all of an account's data as a ZIP. docs/importing.md describes the layout."""

import json
import shutil
import tempfile
import zipfile
from contextlib import suppress
from datetime import date
from itertools import batched
from typing import IO, Any

from django.db import connection, models, transaction
from django.http import FileResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from . import registry
from .models import User

FORMAT_NAME, FORMAT_VERSION, MANIFEST_NAME = "memoryproject account", 1, "account.json"
ACCOUNT_FIELDS = ["username", "first_name", "last_name", "email", "time_zone", "learning_paused"]
BATCH_SIZE = 1000


def get_export_source_id(owner: User) -> str:
    """Return an identifier that is the same in every export of `owner` and unique to that account."""
    return salted_hmac("export", f"{owner.pk} {owner.date_joined.timestamp()}", algorithm="sha256").hexdigest()[:32]


def build_export_response(owner: User) -> FileResponse:
    # The file is unlinked, so its space is freed when the response closes it.
    file = tempfile.TemporaryFile()  # noqa: SIM115
    write_export(owner, file)
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"memoryproject-{timezone.now():%Y-%m-%d}.zip")


@transaction.atomic
def write_export(owner: User, file: IO[bytes]) -> None:
    """Write a consistent snapshot of the account to `file`, without blocking its writes."""
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        tables = [table for table in registry.get_tables().values() if table.exported]
        manifest = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "source": get_export_source_id(owner),
            "chats_store_persona": True,  # In exports without this key, a chat with no persona used the default.
            "exported_at": timezone.now(),
            "account": {name: getattr(owner, name) for name in [*ACCOUNT_FIELDS, "date_joined", "last_login"]},
            "tables": {table.label: _write_table(archive, table, owner) for table in tables},
        }
        archive.writestr(MANIFEST_NAME, json.dumps(manifest, default=_serialize_value, ensure_ascii=False, indent=2))


def _write_table(archive: zipfile.ZipFile, table: registry.Table, owner: User) -> dict[str, Any]:
    uuid_field_names = [field.name for field in table.fields if registry.is_uuid_field(field)]
    file_fields = [field for field in table.fields if isinstance(field, models.FileField)]
    encode = json.JSONEncoder(default=_serialize_value, ensure_ascii=False).encode
    archive_names = table.archive_name_by_field
    row_count, files = 0, []
    with archive.open(f"tables/{table.label}.jsonl", "w", force_zip64=True) as member:
        all_rows = table.get_rows(owner).order_by("pk").values(*(field.name for field in table.fields))
        for rows in map(list, batched(all_rows.iterator(200), BATCH_SIZE, strict=False)):
            if table.before_export:
                table.before_export(owner, rows)
            for row in rows:
                row_count += 1
                row |= {name: registry.mask_field_value(row[name], owner) for name in uuid_field_names if row[name]}
                for field in file_fields:
                    if name := row[field.name]:
                        row[field.name] = f"files/{table.label}/{row_count}-{archive_names[field.name]}"
                        files.append((field.storage, name, row[field.name]))
            archive_rows = ({archive_names[name]: value for name, value in row.items()} for row in rows)
            member.write("".join(encode(row) + "\n" for row in archive_rows).encode())
    for storage, name, path in files:
        # The file may have been replaced since the snapshot was taken.
        with suppress(FileNotFoundError), storage.open(name) as source, archive.open(path, "w") as member:
            shutil.copyfileobj(source, member)
    extra = {name: {"type": "TextField", "help": help_text} for name, help_text in table.extra.items()}
    descriptions = {field.name: _describe_field(field, table) for field in table.fields} | extra
    return {"rows": row_count, "fields": {archive_names[name]: value for name, value in descriptions.items()}}


def _describe_field(field: Any, table: registry.Table) -> dict[str, Any]:
    target = field.related_model or table.ids.get(field.name)
    description = {
        "type": field.get_internal_type(),
        "refers_to": target and registry.get_label(target),
        "choices": [value for value, _ in field.flatchoices],
        "help": str(field.help_text),
    }
    return {key: value for key, value in description.items() if value}


def _serialize_value(value: object) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)
