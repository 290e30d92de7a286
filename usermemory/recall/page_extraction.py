"""Extracts the pages of text from an uploaded file."""

import io
import threading
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import PurePath

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.files import check_unpacked_size, check_xml_archive, decode_text
from memoryproject.core.text import sanitize_text
from memoryproject.search.text.passages import split_passages

# A file without page breaks is split into pages of about this size, so that a citation can name one.
PAGE_BYTES = 4_000
_PAGE_BREAK = "\f"
Reader = Callable[[str, bytes], Generator[str]]
_pdfium_lock = threading.Lock()  # The library is not thread-safe.


def read_pages(name: str, data: bytes, encoding: str = "") -> list[str]:
    """`encoding` applies to a text file that is not Unicode."""
    text_readers = dict.fromkeys([".txt", ".md", ".markdown"], partial(_read_text, encoding=encoding))
    readers: dict[str, Reader] = {**text_readers, ".pdf": _read_pdf, ".docx": _read_docx}
    reader = readers.get(PurePath(name).suffix.lower())
    if reader is None:
        raise ApplicationError(
            f"“{name}” is not a kind of file that can be read. Upload a .txt, .md, .pdf or .docx file.",
            code="unsupported_file_type",
        )
    if len(data) > settings.MAX_UPLOAD_BYTES:
        raise TooLargeError(
            f"“{name}” is over the limit of {settings.MAX_UPLOAD_BYTES / 1e6:g} MB.", code="file_too_large"
        )
    pages, size = [], 0
    with closing(reader(name, data)) as raw_pages:
        for page in raw_pages:
            check_unpacked_size(size := size + len(page), f"“{name}”")
            pages.append(sanitize_text(page).strip())
    if not any(pages):
        raise ApplicationError(f"“{name}” has no text in it.", code="file_empty")
    return pages


def _read_text(name: str, data: bytes, encoding: str) -> Generator[str]:
    yield from _split_pages(decode_text(data, f"“{name}”", encoding))


def _read_pdf(name: str, data: bytes) -> Generator[str]:
    import pypdfium2

    has_text = False
    try:
        with _pdfium_lock, closing(pypdfium2.PdfDocument(data)) as pdf:
            for page in pdf:
                with closing(page):
                    # PDFium marks the hyphen of a word that was split between lines.
                    text = page.get_textpage().get_text_range().replace("\ufffe", "").replace("\r\n", "\n")
                has_text |= bool(text.strip())
                yield text
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise ApplicationError(
                f"“{name}” is locked with a password. Save a copy without one, and upload that.", code="file_encrypted"
            ) from None
        raise ApplicationError(f"“{name}” is damaged, or is not a PDF.", code="file_corrupt") from None
    if not has_text:
        raise ApplicationError(
            f"“{name}” is a scan: its pages are pictures, with no text. Run it through OCR first.", code="no_text_layer"
        )


def _read_docx(name: str, data: bytes) -> Generator[str]:
    import docx
    from docx.oxml.ns import qn

    try:
        check_xml_archive(zipfile.ZipFile(io.BytesIO(data)), f"“{name}”")
        body = docx.Document(io.BytesIO(data)).element.body
    except ApplicationError:
        raise
    except Exception:  # The zip, XML and package layers each raise their own exception types.
        raise ApplicationError(
            f"“{name}” is damaged, locked with a password, or not a .docx file.", code="file_corrupt"
        ) from None
    separators = {qn("w:lastRenderedPageBreak"): _PAGE_BREAK, qn("w:tr"): "\n", qn("w:tc"): " | "}
    pieces = []
    for node in body.iter(*separators, *map(qn, ["w:p", "w:t", "w:br", "w:tab", "w:noBreakHyphen"])):
        if node.tag == qn("w:p"):
            pieces.append("" if node.getparent().tag == qn("w:tc") and node is node.getparent().p_lst[0] else "\n\n")
        elif node.get(qn("w:type")) == "page":
            pieces.append(_PAGE_BREAK)
        elif node.getparent().tag != qn("w:tabs"):
            pieces.append(separators.get(node.tag) or str(node))
    yield from _split_pages("".join(pieces))


def _split_pages(text: str) -> Iterator[str]:
    source_pages = [page for page in text.replace("\r\n", "\n").replace("\r", "\n").split(_PAGE_BREAK) if page.strip()]
    for page in source_pages:
        yield from (
            page[start:stop] for start, stop in split_passages(page, PAGE_BYTES * (5 if len(source_pages) > 1 else 1))
        )
