"""Translates infrastructure errors into application errors that name the cause."""

import errno
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg
from django.conf import settings
from django.db import InterfaceError, OperationalError

from .errors import ApplicationError, RateLimitError

# The disk of an external database cannot be measured, so its last error is reported for this long.
DISK_ERROR_TTL_SECONDS = 60
_database_disk_full_until = 0.0


class AccountBusyError(OperationalError):
    """A wait for an account's lock or connection quota timed out.

    It is not a `ApplicationError`, which a background job would treat as a permanent failure.
    """

    @staticmethod
    def build_application_error() -> ApplicationError:
        message = "Your account is busy with another large change, so this one was not made. Try again in a moment."
        return RateLimitError(message, code="account_busy")


class DiskFullError(ApplicationError):
    status = 507

    def __init__(self) -> None:
        message = "The server's disk is full, so nothing can be saved. Ask its staff to free some space, and try again."
        super().__init__(message, code="disk_full")


def diagnose_outage(error: BaseException | None) -> ApplicationError | None:
    """Return the application error that explains `error`, or None if its cause is unknown."""
    global _database_disk_full_until
    for cause in _iterate_causes(error):
        if isinstance(cause, AccountBusyError):
            return AccountBusyError.build_application_error()
        if isinstance(cause, psycopg.errors.DiskFull):
            _database_disk_full_until = time.monotonic() + DISK_ERROR_TTL_SECONDS
            return DiskFullError()
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return DiskFullError()
    # When Postgres shuts down for lack of space, clients see only a lost connection.
    if isinstance(error, OperationalError | InterfaceError) and find_full_directory():
        return DiskFullError()
    return None


def is_disk_full() -> bool:
    external_disk_full = bool(settings.DATABASE_URL) and time.monotonic() < _database_disk_full_until
    return external_disk_full or find_full_directory() is not None


def find_full_directory() -> Path | None:
    """Return the first directory that the server writes to whose file system has no space or no inodes left."""
    for directory in (Path(settings.DATA_DIR), Path(settings.MEDIA_ROOT), Path(tempfile.gettempdir())):
        try:
            usage = os.statvfs(directory)
        except OSError:
            continue
        # A file system that does not count blocks or inodes reports a total of 0.
        is_out_of_space = usage.f_blocks and usage.f_bavail * usage.f_frsize < settings.MIN_FREE_DISK_BYTES
        is_out_of_inodes = usage.f_files and not usage.f_favail
        if is_out_of_space or is_out_of_inodes:
            return directory
    return None


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen_ids = set()
    while error is not None and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
