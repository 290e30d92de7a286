"""Builders of test files of a given size."""

import io
import json
import tempfile
import zipfile
import zlib
from typing import IO

from PIL import Image

from characters.tests.samples import build_card, build_chunk, build_zip, encode_card, read_zip
from usermemory.recall.tests.files import build_docx

MB = 1_000_000
SENTENCE = "The mill wheel turned, and she counted the sacks again. "
PARAGRAPH = SENTENCE * 9 + "\n\n"
CHAT_LOG = b'{"name": "You", "is_user": true, "mes": "Hello"}'


def repeat_to_size(start: str, part: str, end: str, size: int) -> bytes:
    """Return `start`, repetitions of `part` and `end`, padded to exactly `size` bytes."""
    return (start + part * ((size - len(start + end)) // len(part)) + end).ljust(size).encode()


def build_large_card(size: int) -> bytes:
    return repeat_to_size('{"name": "Keeper", "first_mes": "Hi", "extensions": {"notes": "', SENTENCE, '"}}', size)


def build_dense_card(part: str, count: int) -> bytes:
    return f'{{"name": "Keeper", "first_mes": "Hi", "extensions": {{"notes": [{part * count}0]}}}}'.encode()


def build_dense_lorebook(count: int) -> bytes:
    return json.dumps({"entries": [{"content": "Lit"}] * count}).encode()


def build_lorebook(size: int) -> bytes:
    entry = json.dumps({"keys": ["mill"], "content": PARAGRAPH})
    return repeat_to_size('{"entries": [', f"{entry},", f"{entry}]}}", size)


def build_preset(size: int) -> bytes:
    return repeat_to_size('{"temperature": 1, "notes": "', SENTENCE, '"}', size)


def build_text(size: int) -> bytes:
    chapters = (f"Chapter {number}\n\n{PARAGRAPH * 1000}" for number in range(1, size // 500_000 + 2))
    return "".join(chapters)[:size].encode()


def build_charx(uncompressed_size: int) -> bytes:
    return build_zip({"card.json": build_card(), "assets/silence.wav": bytes(uncompressed_size - 1000)})


def build_dense_docx(
    uncompressed_size: int, paragraph: str = f"<w:p><w:r><w:t>{SENTENCE * 9}</w:t></w:r></w:p>"
) -> bytes:
    members = read_zip(build_docx())
    remaining_size = uncompressed_size - sum(map(len, members.values()))
    start, tag, end = members["word/document.xml"].partition(b"<w:body>")
    return build_zip(
        members | {"word/document.xml": start + tag + repeat_to_size("", paragraph, "", remaining_size) + end}
    )


def build_docx_with_image(uncompressed_size: int) -> bytes:
    members = read_zip(build_docx())
    return build_zip(members | {"word/media/picture.bmp": bytes(uncompressed_size - sum(map(len, members.values())))})


def build_png_card(side: int) -> bytes:
    Image.new("P", (side, side)).save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return (
        buffer.getvalue()[:-12] + build_chunk(b"tEXt", b"chara\0" + encode_card(build_card())) + buffer.getvalue()[-12:]
    )


def build_nested_card(depth: int) -> bytes:
    return f'{{"name": "Keeper", "notes": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'.encode()


def build_claude_export(size: int) -> IO[bytes]:
    """Return a Claude.ai export of `size` bytes, mostly in a field that the importer parses and discards."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    for number in range(count := size // (10 * MB)):
        message = {"uuid": f"m{number}", "sender": "human", "text": SENTENCE}
        start = json.dumps({"uuid": f"c{number}", "chat_messages": [message]})[:-1]
        end = '"}]' if number == count - 1 else '"},'
        file.write(repeat_to_size(f'{"" if number else "["}{start}, "unused": "', SENTENCE, end, 10 * MB))
    file.write(b" " * (size - file.tell()))
    file.seek(0)
    return file


def build_archive(member_count: int, member_size: int) -> bytes:
    """Return a ZIP with one chat log and `member_count` members of `member_size` zero bytes, compressed only once."""
    zeros = bytes(member_size)
    compressed, checksum = zlib.compress(zeros, wbits=-15), zlib.crc32(zeros)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zip_file:
        zip_file.writestr("chat.jsonl", CHAT_LOG)
        for number in range(member_count):
            zip_file.writestr(member := zipfile.ZipInfo(f"pictures/{number}.jpg"), compressed)
            member.compress_type, member.file_size, member.CRC = zipfile.ZIP_DEFLATED, member_size, checksum
    return file.getvalue()
