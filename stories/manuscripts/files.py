"""Convert an uploaded manuscript to Markdown-style text and split it into chapters."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.files import check_xml_archive, decode_text
from memoryproject.core.text import sanitize_text

from .splitting import Book, split_book

if TYPE_CHECKING:
    from .markup import Document

SUPPORTED_FORMATS_HINT = "Use a .txt, .md, .docx or .epub file."
TEXT_SUFFIXES = {"", ".txt", ".text", ".md", ".markdown"}


def read_manuscript(file: UploadedFile, encoding: str = "") -> Book:
    if (file.size or 0) > settings.MAX_UPLOAD_BYTES:
        raise TooLargeError(
            f"This manuscript is larger than the limit of {settings.MAX_UPLOAD_BYTES / 1e6:g} MB.",
            code="file_too_large",
        )
    filename, data = PurePosixPath(sanitize_text(file.name or "")), file.read()
    if data.startswith(b"PK\x03\x04"):
        document = _read_archive(data)
        title, text, footnotes = document.title, document.text, document.footnotes
    elif filename.suffix.lower() in (".docx", ".epub"):
        raise ApplicationError(
            f"This is not a real {filename.suffix.lower()} file, or it has a password. Save it again without one.",
            code="file_corrupt",
        )
    elif filename.suffix.lower() not in TEXT_SUFFIXES or data.startswith((b"%PDF", b"{\\rtf")):
        raise ApplicationError(
            f"This kind of file cannot be imported. {SUPPORTED_FORMATS_HINT}", code="unsupported_file_type"
        )
    else:
        title, text, footnotes = "", decode_text(data, "This file", encoding), []
    book = split_book(text)
    if not book.chapters:
        raise ApplicationError("This manuscript has no text.", code="file_empty")
    book.add_non_chapter("Footnotes", "\n".join(filter(None, footnotes)))
    book.title = " ".join((title or book.title or filename.stem.replace("_", " ")).split()) or "Untitled"
    return book


def _read_archive(data: bytes) -> Document:
    # Imported lazily: most processes never need lxml.
    from lxml.etree import LxmlError

    from . import epub, word

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_xml_archive(archive, "This file")
            if epub.CONTAINER_PATH in archive.namelist():
                return epub.read_epub(archive)
            if word.DOCUMENT_PATH in archive.namelist():
                return word.read_docx(archive)
    except zipfile.BadZipFile, zlib.error, LxmlError, EOFError, LookupError, ValueError, RuntimeError:
        raise ApplicationError(
            "This file is cut off or damaged. Save or download it again.", code="file_corrupt"
        ) from None
    raise ApplicationError(
        f"This archive is neither a Word document nor an EPUB. {SUPPORTED_FORMATS_HINT}", code="unsupported_file_type"
    )
