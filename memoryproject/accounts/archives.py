"""Reads an uploaded ZIP within the size limits. Member names are never used as paths on disk."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import IO, Any

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.text import sanitize_text

_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_DIRECTORY_BYTES_PER_MEMBER = 300
_CORRUPT_MESSAGE = "This ZIP is cut off or damaged. Download the export again."


def is_zip(file: IO[bytes]) -> bool:
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    return signature in (b"PK\x03\x04", b"PK\x05\x06")


class _LimitedReader:
    """A proxy for `file` that raises TooLarge instead of reading more than `remaining_bytes` in sized reads."""

    def __init__(self, file: IO[bytes], remaining_bytes: float) -> None:
        self.file, self.remaining_bytes = file, remaining_bytes

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)

    def read(self, size: int = -1) -> bytes:
        self.remaining_bytes -= max(size, 0)
        if self.remaining_bytes < 0:
            raise _build_member_limit_error()
        return self.file.read(size)


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        # ZipFile builds an object for every central directory entry before they can be counted, so cap that read.
        reader = _LimitedReader(file, 1_000_000 + settings.MAX_ARCHIVE_MEMBERS * _DIRECTORY_BYTES_PER_MEMBER)
        try:
            self._zip_file = zipfile.ZipFile(reader)
        except (*_CORRUPTION_ERRORS, ValueError, OSError):
            raise ApplicationError(_CORRUPT_MESSAGE, code="invalid_archive") from None
        reader.remaining_bytes = math.inf
        entries = self._zip_file.infolist()
        _validate_members(entries)
        files = {_decode_member_path(member): member for member in entries if not member.filename.endswith(("/", "\\"))}
        self.members = {
            path: member for path, member in files.items() if "__MACOSX" not in path.parts and path.name[:2] != "._"
        }
        self._total_bytes = sum(member.file_size for member in self.members.values())
        self._completed_bytes = 0
        self._current_stream: IO[bytes] | None = None

    @property
    def progress(self) -> float:
        stream_offset = 0
        with suppress(ValueError):
            stream_offset = self._current_stream.tell() if self._current_stream else 0
        return min((self._completed_bytes + stream_offset) / max(self._total_bytes, 1), 1)

    @contextmanager
    def open(self, path: PurePosixPath) -> Iterator[IO[bytes]]:
        """Open a member. The stream never yields more bytes than the member's declared size."""
        try:
            with self._zip_file.open(self.members[path]) as self._current_stream:
                yield self._current_stream
        except _CORRUPTION_ERRORS:
            raise ApplicationError(
                "It is damaged inside the ZIP. Download the export again.", code="invalid_archive"
            ) from None
        finally:
            self._completed_bytes += self.members[path].file_size

    def read(self, path: PurePosixPath, limit: int | None = None) -> bytes:
        size, limit = self.members[path].file_size, limit or settings.MAX_UPLOAD_BYTES
        if size > limit:
            raise TooLargeError(f"It is larger than the limit of {limit / 1e6:g} MB.", code="file_too_large")
        with self.open(path) as file:
            return file.read(size)


def _validate_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > settings.MAX_ARCHIVE_MEMBERS:
        raise _build_member_limit_error()
    if sum(member.file_size for member in members) > settings.MAX_ARCHIVE_UNPACKED_BYTES:
        raise TooLargeError(
            f"This ZIP unpacks past the limit of {settings.MAX_ARCHIVE_UNPACKED_BYTES / 1e9:g} GB.",
            code="unpacked_too_large",
        )
    for member in members:
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ApplicationError("This ZIP is encrypted. Pack it again without a password.", code="file_encrypted")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ApplicationError(
                "This ZIP uses a compression other than Deflate. Pack it again as an ordinary ZIP.",
                code="unsupported_compression",
            )
        if member.header_offset < 0:
            raise ApplicationError(_CORRUPT_MESSAGE, code="invalid_archive")


def _build_member_limit_error() -> TooLargeError:
    return TooLargeError(
        f"This ZIP has more than the limit of {settings.MAX_ARCHIVE_MEMBERS:,} members.",
        code="too_many_archive_members",
    )


def _decode_member_path(member: zipfile.ZipInfo) -> PurePosixPath:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:
        # macOS and Info-ZIP write UTF-8 names without setting the UTF-8 flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return PurePosixPath(sanitize_text(name).replace("\\", "/"))
