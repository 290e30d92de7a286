"""Reads and writes cards and assets in PNG text chunks, without decoding pixels."""

import base64
import struct
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.files import check_unpacked_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
ASSET_KEYWORD = "chara-ext-asset_:"
CARD_KEYWORDS = ("ccv3", "chara")


class Chunk(NamedTuple):
    chunk_type: bytes
    raw: bytes  # Includes the length, type and CRC fields.

    @property
    def keyword(self) -> str | None:
        if self.chunk_type not in (b"tEXt", b"zTXt", b"iTXt"):
            return None
        return self.raw[8:-4][:200].partition(b"\0")[0].decode("latin-1")

    def read_text(self, unpacked_bytes: int) -> bytes:
        """Return the text of a text chunk. `unpacked_bytes` of the limit on unpacked size are already used."""
        body = self.raw[8:-4].partition(b"\0")[2]
        if self.chunk_type == b"iTXt":
            is_compressed, body = body[:1] == b"\1", body[2:].split(b"\0", 2)[-1]
        else:
            is_compressed = self.chunk_type == b"zTXt"
            body = body[1:] if is_compressed else body
        max_bytes = max(settings.MAX_UNPACKED_BYTES - unpacked_bytes, 0)
        try:
            text = zlib.decompressobj().decompress(body, max_bytes + 1) if is_compressed else body
        except zlib.error:
            raise ApplicationError(
                "A compressed text chunk in this PNG is damaged. Download the file again.", code="file_corrupt"
            ) from None
        check_unpacked_size(unpacked_bytes + len(text), "This PNG")
        return text


def read_chunks(data: bytes) -> list[Chunk]:
    """Return the chunks that precede IEND."""
    chunks: list[Chunk] = []
    offset = len(SIGNATURE)
    while offset + 12 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type == b"IEND":
            return chunks
        if len(chunks) >= settings.MAX_ARCHIVE_MEMBERS:
            raise TooLargeError(
                f"This PNG has more than the limit of {settings.MAX_ARCHIVE_MEMBERS:,} chunks.", code="too_many_parts"
            )
        chunks.append(Chunk(chunk_type, data[offset : offset + length + 12]))
        offset += length + 12
    raise ApplicationError("This PNG is cut off. Download the file again.", code="file_corrupt")


def write_chunks(chunks: Iterable[Chunk]) -> bytes:
    return b"".join([SIGNATURE, *(chunk.raw for chunk in chunks), make_chunk(b"IEND", b"").raw])


def make_chunk(chunk_type: bytes, body: bytes) -> Chunk:
    checksum = struct.pack(">I", zlib.crc32(chunk_type + body))
    return Chunk(chunk_type, struct.pack(">I4s", len(body), chunk_type) + body + checksum)


def decode_base64(text: bytes) -> bytes | None:
    """Decode standard or URL-safe base64, ignoring whitespace and padding. Returns None if `text` is invalid."""
    unpadded = text.translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n\0=")
    try:
        return base64.b64decode(unpadded + b"=" * (-len(unpadded) % 4), validate=True)
    except ValueError:
        return None


def split_card(data: bytes) -> tuple[bytes, dict[str, bytes], dict[str, bytes]]:
    """Return the PNG without card data, the first card chunk's text by keyword, and the assets by key."""
    image_chunks: list[Chunk] = []
    card_chunks: dict[str, bytes] = {}
    assets: dict[str, bytes] = {}
    unpacked_bytes = 0
    for chunk in read_chunks(data):
        keyword = chunk.keyword or ""
        is_card = keyword.lower() in CARD_KEYWORDS
        text = chunk.read_text(unpacked_bytes) if is_card or keyword.startswith(ASSET_KEYWORD) else b""
        unpacked_bytes += len(text)
        if is_card:
            card_chunks.setdefault(keyword.lower(), text)
        elif asset := decode_base64(text):
            assets[keyword.removeprefix(ASSET_KEYWORD)] = asset
        else:
            image_chunks.append(chunk)
    return write_chunks(image_chunks), card_chunks, assets


def decode_card_json(card_chunks: Mapping[str, bytes]) -> bytes:
    texts = (card_chunks.get(keyword, b"").strip() for keyword in CARD_KEYWORDS)
    if not (text := next(filter(None, texts), b"")):
        raise ApplicationError(
            "This PNG has no character data. Sites often strip it: download the original file.", code="card_missing"
        )
    if text.startswith(b"rcc||"):
        raise ApplicationError(
            "This card is encrypted by RisuAI. Export it from there without a password.", code="file_encrypted"
        )
    payload = text if text.startswith(b"{") else decode_base64(text)
    if not payload:
        raise ApplicationError(
            "The character data in this PNG is damaged: it is not base64. Download the file again.", code="file_corrupt"
        )
    return payload


def embed_card(picture: bytes, card_chunks: Mapping[str, bytes], assets: Mapping[str, bytes]) -> bytes:
    payloads = {**card_chunks, **{ASSET_KEYWORD + key: asset for key, asset in assets.items()}}
    text_chunks = [
        make_chunk(b"tEXt", keyword.encode("latin-1") + b"\0" + base64.b64encode(payload))
        for keyword, payload in payloads.items()
    ]
    return write_chunks([*read_chunks(picture), *text_chunks])
