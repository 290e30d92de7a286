"""CHARX, a ZIP with card.json at its root. Members are kept in memory and never extracted to disk."""

import io
import zipfile
import zlib
from collections.abc import Mapping

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.files import check_unpacked_size

CARD_MEMBER_NAME = "card.json"
LOCAL_HEADER = b"PK\x03\x04"


def read_members(data: bytes) -> tuple[dict[str, bytes], bytes]:
    """Return the members by name, and the bytes that precede the archive, where RisuAI stores a JPEG."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            file_members = [member for member in archive.infolist() if not member.filename.endswith("/")]
            _validate_members(file_members)
            # Reading only `file_size` bytes bounds memory use if a member understates its size.
            members = {member.filename: archive.open(member).read(member.file_size) for member in file_members}
            archive_offset = min((member.header_offset for member in archive.infolist()), default=0)
            return members, data[:archive_offset]
    except zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError:
        raise ApplicationError(
            "This CHARX archive is cut off or damaged. Download the file again.", code="invalid_archive"
        ) from None


def _validate_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > settings.MAX_ARCHIVE_MEMBERS:
        raise TooLargeError(
            f"This archive has more than the limit of {settings.MAX_ARCHIVE_MEMBERS:,} members.",
            code="too_many_archive_members",
        )
    check_unpacked_size(sum(member.file_size for member in members), "This archive")
    for member in members:
        if member.flag_bits & 1:
            raise ApplicationError(
                "This archive is encrypted. Export it again without a password.", code="file_encrypted"
            )
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ApplicationError(
                "This archive uses a compression other than Deflate. Pack it as an ordinary ZIP.",
                code="unsupported_compression",
            )
        # An export would pass this name on to programs that extract it.
        path_segments = member.filename.replace("\\", "/").split("/")
        if ".." in path_segments or not path_segments[0]:
            raise ApplicationError(
                "A member of this archive has a path that leads outside it.", code="unsafe_archive_path"
            )


def write_members(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # Images and audio are already compressed.
            archive.writestr(name, content, zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED)
    return buffer.getvalue()
