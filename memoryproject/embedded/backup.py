"""Backup and restore. A backup is a ZIP file with the database, the uploads that it references and the secret key."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.apps import apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import connection, models, transaction
from django.db.migrations.loader import MigrationLoader

from memoryproject import paths
from memoryproject.accounts.models import User
from memoryproject.embedded import dumps, locks
from memoryproject.embedded.errors import StartupError
from memoryproject.embedded.stores import ensure_database_running, run_locked_database

MANIFEST_MEMBER = "manifest.json"
DATABASE_MEMBER = "database.dump"
SECRET_KEY_MEMBER = "secret_key"
UPLOADS_PREFIX = "uploads/"


@dataclass(frozen=True)
class BackupManifest:
    """The field names are the keys of manifest.json, so they must not change."""

    accounts: int
    uploads: int
    missing_uploads: int
    has_key: bool
    migrations: list[str]

    def __str__(self) -> str:
        return f"Accounts: {self.accounts:,}. Uploads: {self.uploads:,}."


def create_backup(path: Path) -> BackupManifest:
    """Write a backup to `path` atomically, with mode 0600. The server may be running."""
    if path.exists():
        raise StartupError(f"{path} exists already. Choose another name.")
    if not path.parent.is_dir():
        raise StartupError(f"The directory {path.parent} does not exist. Create it, or choose another.")
    with ensure_database_running(), tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as temp_dir:
        temporary_path = Path(temp_dir, path.name)
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            with ZipFile(file, "w") as archive:
                manifest = _write_archive(archive)
            os.fsync(file.fileno())
        temporary_path.rename(path)
    return manifest


@transaction.atomic
def _write_archive(archive: ZipFile) -> BackupManifest:
    with connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        [(snapshot_id,)] = cursor.execute("SELECT pg_export_snapshot()")
    if not (applied_migrations := MigrationLoader(connection).applied_migrations):
        raise StartupError("The database is empty, so there is nothing to back up. Check DATA_DIR and DATABASE_URL.")
    # Files are not part of the snapshot, so copy them before the slower dump, while they still exist.
    copy_results = [_add_upload(archive, name) for name in set(iterate_upload_names())]
    with archive.open(DATABASE_MEMBER, "w", force_zip64=True) as member:
        dumps.dump_database(snapshot_id, member)
    # An operator who sets SECRET_KEY in the environment wants it stored separately from the data.
    if has_key := not os.environ.get("SECRET_KEY"):
        archive.writestr(SECRET_KEY_MEMBER, settings.SECRET_KEY)
    migrations = sorted(map(".".join, applied_migrations))
    manifest = BackupManifest(User.objects.count(), sum(copy_results), copy_results.count(False), has_key, migrations)
    archive.writestr(MANIFEST_MEMBER, json.dumps(vars(manifest)), ZIP_DEFLATED)
    return manifest


def iterate_upload_names() -> Iterator[str]:
    """Yield the storage name of every file that a FileField references."""
    tables = connection.introspection.table_names()
    # Between an upgrade and its migration, some models have no table yet.
    for model in (model for model in apps.get_models() if model._meta.db_table in tables):
        for field in model._meta.concrete_fields:
            if isinstance(field, models.FileField):
                yield from filter(None, model._base_manager.values_list(field.name, flat=True))


def _add_upload(archive: ZipFile, name: str) -> bool:
    try:
        upload = default_storage.open(name)
    except FileNotFoundError:
        return False
    with upload, archive.open(UPLOADS_PREFIX + name, "w", force_zip64=True) as member:
        shutil.copyfileobj(upload, member)
    return True


def restore_backup(path: Path) -> BackupManifest:
    """Restore the backup at `path` into an installation without accounts. A failure rolls back files and rows."""
    with (
        _open_verified_archive(path) as (archive, manifest),
        locks.lock_data_directory(settings.DATA_DIR),
        run_locked_database(),
        ExitStack() as rollback,
    ):
        tables = _list_replaceable_tables()
        for name in archive.namelist():
            if name.startswith(UPLOADS_PREFIX):
                default_storage.delete(storage_name := name.removeprefix(UPLOADS_PREFIX))
                rollback.callback(default_storage.delete, storage_name)
                with archive.open(name) as member:
                    default_storage.save(storage_name, File(member))
        if manifest.has_key:
            previous_key = paths.get_or_create_secret_key(settings.DATA_DIR)
            rollback.callback(paths.replace_secret_key, settings.DATA_DIR, previous_key)
            paths.replace_secret_key(settings.DATA_DIR, archive.read(SECRET_KEY_MEMBER).decode())
        with connection.cursor() as cursor:
            for table in tables:
                cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)} CASCADE")
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
        with archive.open(DATABASE_MEMBER) as member:
            dumps.restore_database(member)
        rollback.pop_all()
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
    return manifest


@contextmanager
def _open_verified_archive(path: Path) -> Iterator[tuple[ZipFile, BackupManifest]]:
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(ZipFile(path))
            manifest = BackupManifest(**json.loads(archive.read(MANIFEST_MEMBER)))
            archive.getinfo(DATABASE_MEMBER)
            if archive.testzip():
                raise BadZipFile
        except BadZipFile, KeyError, TypeError, ValueError, zlib.error:
            raise StartupError(f"{path} is damaged, or was not created by `backup`. Use another copy.") from None
        if unknown_migrations := set(manifest.migrations) - set(map(".".join, MigrationLoader(None).disk_migrations)):
            raise StartupError(f"{path} comes from a newer version (it has {min(unknown_migrations)}). Upgrade first.")
        yield archive, manifest


def _list_replaceable_tables() -> list[str]:
    """Return the existing tables. Raise `StartupError` if there is an account or a table of another application."""
    tables = connection.introspection.table_names()
    known_tables = {"django_migrations", *connection.introspection.django_table_names()}
    if set(tables) - known_tables or (User._meta.db_table in tables and User.objects.exists()):
        next_step = "Set DATABASE_URL to an empty one" if settings.DATABASE_URL else "Set DATA_DIR to a new directory"
        raise StartupError(f"This database is in use, and restoring never overwrites one. {next_step}.")
    return tables
