"""Remove API keys from an upload before it is stored. SillyTavern keeps them in its data directory."""

import io
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from pathlib import PurePosixPath
from typing import IO, Any
from zipfile import ZipInfo

from django.core.files import File

from memoryproject.accounts.archives import Archive, is_zip
from memoryproject.accounts.restore import find_manifest
from memoryproject.core.errors import ApplicationError

from ..formats.detect import parse_chats
from ..formats.tavern import DirectoryContext
from ..formats.zip_archive import IMAGE_EXTENSIONS, classify_path

SNIFF_BYTES, CHUNK_BYTES = 8192, 1 << 20
# ZIP, gzip, 7z, RAR, xz, Zstandard, bzip2 and tar.
_ARCHIVE_SIGNATURE = re.compile(
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d|.{257}ustar(  )?\x00", re.DOTALL
)
_API_KEY_FIELD = re.compile(rb'[{,]\s*"api_key_\w+"\s*:')


@contextmanager
def redact_secrets(file: Any) -> Iterator[tuple[File, dict[str, str]]]:
    """Yield the file to store, and the kind of each overwritten member by offset.

    A nested archive is never parsed and may contain keys, so it is overwritten entirely.
    """
    redacted_members = _find_members_to_redact(Archive(file)) if is_zip(file) else _check_single_file(file)
    file.seek(0)
    if not redacted_members:
        yield file, {}
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        _overwrite_members(copy, file.size, [*redacted_members])
        copy.seek(0)
        yield File(copy), {str(member.header_offset): kind for member, kind in redacted_members.items()}


def _check_single_file(file: Any) -> dict[ZipInfo, str]:
    kind = _classify_content(file, PurePosixPath(file.name or ""))
    if kind == "archive":
        raise ApplicationError(
            "This archive is not a ZIP. Unpack it, and pack it again as a ZIP.", code="unsupported_file_type"
        )
    if kind == "secrets":
        raise ApplicationError(
            "This is a file of API keys, so it was not stored. Staff enter keys under Settings, Models.",
            code="file_contains_keys",
        )
    return {}


def _find_members_to_redact(archive: Archive) -> dict[ZipInfo, str]:
    with suppress(ApplicationError):
        if find_manifest(archive):
            # Nested archives in an account export are character files, so keep them.
            return {member: "secrets" for path, member in archive.members.items() if classify_path(path) == "secrets"}
    kinds = {}
    for path, member in archive.members.items():
        kinds[member] = classify_path(path)
        if kinds[member] in ("other", "backup") and path.suffix.lower() not in {*IMAGE_EXTENSIONS, ".jsonl"}:
            with suppress(ApplicationError), archive.open(path) as file:
                kinds[member] = _classify_content(file, path)
    return {member: kind for member, kind in kinds.items() if kind in ("secrets", "archive")}


def _classify_content(file: IO[bytes], path: PurePosixPath) -> str:
    head = file.read(SNIFF_BYTES)
    if _ARCHIVE_SIGNATURE.match(head):
        return "archive"
    may_contain_keys = classify_path(path) == "secrets" or _API_KEY_FIELD.search(head)
    return "secrets" if may_contain_keys and not _has_chats(file) else "other"


def _has_chats(file: IO[bytes]) -> bool:
    file.seek(0)
    # A file of API keys is never this large.
    if len(content := file.read(CHUNK_BYTES)) == CHUNK_BYTES:
        return True
    with suppress(ApplicationError):
        return any(parse_chats(io.BytesIO(content), "", UTC, DirectoryContext()))
    return False


def _overwrite_members(file: IO[bytes], size: int, members: list[ZipInfo]) -> None:
    overwritten_end = 0
    for member in sorted(members, key=lambda member: member.header_offset):
        # The local header is 30 bytes, and ends with the lengths of the two fields that follow it.
        file.seek(member.header_offset + 26)
        start = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4).ljust(4, b"\0")))
        end = min(start + member.compress_size, size)
        for offset in range(file.seek(max(start, overwritten_end)), end, CHUNK_BYTES):
            file.write(bytes(min(end - offset, CHUNK_BYTES)))
        overwritten_end = max(overwritten_end, end)
