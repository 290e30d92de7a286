"""Files that are small as bytes and huge once parsed."""

import io
import zipfile
import zlib

import pytest

from characters.formats.containers import unpack_card_file
from characters.formats.lorebook import read_book
from characters.tests.samples import build_card, build_zip, read_zip
from conversations.imports.tests.samples import build_claude_chat, parse_content, to_bytes
from memoryproject.core.errors import TooLargeError
from memoryproject.core.files import check_xml_archive
from stories.manuscripts.files import read_manuscript
from tests.support.refusals import expect_refusal
from usermemory.recall.page_extraction import read_pages
from usermemory.recall.tests.files import build_docx, build_upload


def test_json_with_too_many_values_is_rejected(settings):
    settings.MAX_PARTS = 100
    assert unpack_card_file(to_bytes(build_card(extra=[{}] * 40))).document["data"]["name"] == "Keeper"

    with expect_refusal("too_many_parts", TooLargeError, match="100 values"):
        unpack_card_file(to_bytes(build_card(extra=[{}] * 50)))
    accepted, skipped = parse_content(
        [build_claude_chat("a", "Hi"), build_claude_chat("b", "Hi") | {"extra": [{}] * 50}]
    )
    assert accepted.lines and "100 values" in skipped.reason


def test_lorebook_with_too_many_entries_is_rejected(settings):
    settings.MAX_LORE_ENTRIES = 2
    assert len(read_book({"entries": [{"content": "Lit"}] * 2}).entries) == 2

    with expect_refusal("too_many_lorebook_entries", TooLargeError, match="2 entries"):
        read_book({"entries": [{"content": "Lit"}] * 3})


@pytest.mark.parametrize(
    "reader", [lambda data: read_pages("a.docx", data), lambda data: read_manuscript(build_upload("a.docx", data))]
)
def test_docx_with_too_many_tags_or_too_much_text_is_rejected(settings, reader):
    settings.MAX_PARTS, members = 100_000, read_zip(build_docx())
    assert reader(build_zip(members))

    with expect_refusal("too_many_parts", TooLargeError, match="100,000 tags"):
        reader(build_zip(members | {"word/document.xml": b"<w:p/>" * 100_000}))
    settings.MAX_UPLOAD_BYTES = 100_000
    assert reader(build_zip(members | {"word/media/picture.bmp": bytes(200_000)}))
    with expect_refusal("text_too_large", TooLargeError):
        reader(build_zip(members | {"word/document.xml": b"<w:t>" + b"a" * 200_000}))


@pytest.mark.parametrize("checksum_length", [10, 11])
def test_zip_member_larger_than_declared_is_rejected(checksum_length):
    archive = zipfile.ZipFile(io.BytesIO(build_zip({"a": bytes(1000)})))
    check_xml_archive(archive, "It")
    archive.getinfo("a").file_size, archive.getinfo("a").CRC = 10, zlib.crc32(bytes(checksum_length))

    with pytest.raises(zipfile.BadZipFile):
        check_xml_archive(archive, "It")
