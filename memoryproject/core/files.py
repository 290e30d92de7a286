"""Decodes uploaded files, and limits their decompressed size."""

import codecs
import copy
import re
import zipfile
from math import inf

from django.conf import settings

from .errors import ApplicationError, TooLargeError

# Only these can be detected reliably. In legacy encodings, the same byte can mean é, č or Ž.
UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_32"]
LEGACY_ENCODINGS = {
    "cp1252": "Western European (Windows-1252)",
    "mac_roman": "Western European (Mac Roman)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "gb18030": "Simplified Chinese (GBK)",
    "big5": "Traditional Chinese (Big5)",
    "cp932": "Japanese (Shift JIS)",
    "cp949": "Korean (EUC-KR)",
}
_TAG_PATTERN = re.compile(rb"<[^<>]*+>")


class UnknownEncodingError(ApplicationError):
    def __init__(self, message: str) -> None:
        super().__init__(message, code="unknown_encoding")


def decode_text(data: bytes, subject: str, encoding: str = "") -> str:
    """Decode `data` as Unicode, or as `encoding` if the user chose one. `subject` begins any error message."""
    from charset_normalizer import from_bytes

    # A finite threshold would reject a valid file that contains a line of decorative symbols.
    match = from_bytes(data, threshold=inf, cp_isolation=[encoding] if encoding else UNICODE_ENCODINGS).best()
    if match is None and encoding:
        raise UnknownEncodingError(f"{subject} is not text in {LEGACY_ENCODINGS[encoding]}. Save it as UTF-8.")
    if match is None:
        raise UnknownEncodingError(
            f"{subject} is not text, or is in an older encoding, such as Windows-1252, that cannot be told for sure. "
            "Save it as UTF-8."
        )
    if "\0" in (text := str(match)):
        raise ApplicationError(
            f"{subject} has NUL bytes: it is not text, or is UTF-16 with no byte order mark. Save it as UTF-8.",
            code="unknown_encoding",
        )
    return text


def check_unpacked_size(byte_count: int, subject: str) -> None:
    if byte_count > settings.MAX_UNPACKED_BYTES:
        raise TooLargeError(
            f"{subject} unpacks past the limit of {settings.MAX_UNPACKED_BYTES / 1e6:g} MB.", code="unpacked_too_large"
        )


def check_xml_archive(archive: zipfile.ZipFile, subject: str) -> None:
    """Raise `TooLargeError` if a DOCX or EPUB file needs too much memory to parse, or `BadZipFile` if corrupt."""
    check_unpacked_size(sum(member.file_size for member in archive.infolist()), subject)
    part_count = text_bytes = 0
    for member in map(copy.copy, archive.infolist()):
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.header_offset < 0:
            raise zipfile.BadZipFile
        # A member longer than its declared size then fails its CRC check here, before a parser loads it whole.
        member.file_size += 1
        with archive.open(member) as file:
            is_markup = file.peek(100).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<")  # type: ignore[attr-defined]
            while block := file.read(1 << 20):
                part_count += block.count(b"<") + block.count(b"=")
                text_bytes += len(_TAG_PATTERN.sub(b"", block)) if is_markup else 0
                if part_count > settings.MAX_PARTS:
                    raise TooLargeError(
                        f"{subject} has more than the limit of {settings.MAX_PARTS:,} tags and attributes.",
                        code="too_many_parts",
                    )
                if text_bytes > settings.MAX_UPLOAD_BYTES:
                    raise TooLargeError(
                        f"{subject} has more text than the limit of {settings.MAX_UPLOAD_BYTES / 1e6:g} MB.",
                        code="text_too_large",
                    )
            if file.tell() == member.file_size:
                raise zipfile.BadZipFile
