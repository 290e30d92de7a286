"""The container formats of a card (PNG, JSON and CHARX), detected by content."""

import json
from dataclasses import dataclass, field
from typing import Any

from memoryproject.core.errors import ApplicationError

from . import assets, charx, pictures, png
from .values import check_size, parse_json_object

MEDIA_TYPES = {"png": "image/png", "json": "application/json", "charx": "application/zip"}


@dataclass(frozen=True)
class CardFile:
    document: dict[str, Any]
    picture: bytes = b""
    files: dict[str, bytes] = field(default_factory=dict)


def unpack_card_file(data: bytes) -> CardFile:
    check_size(data, "This file")
    image_format = pictures.detect_format(data)
    if image_format == "png":
        picture, card_chunks, asset_chunks = png.split_card(data)
        document = parse_json_object(png.decode_card_json(card_chunks), "The character data in this PNG")
        files = {assets.PNG_URI_PREFIX + key: content for key, content in asset_chunks.items()}
        return CardFile(document, b"" if picture == pictures.create_placeholder_png() else picture, files)
    if data.startswith(b"PK") or (image_format == "jpeg" and charx.LOCAL_HEADER in data):
        members, cover = charx.read_members(data)
        if charx.CARD_MEMBER_NAME not in members:
            raise ApplicationError(
                "This archive has no card.json at its root, so it is not a CHARX card.", code="card_missing"
            )
        return CardFile(parse_json_object(members.pop(charx.CARD_MEMBER_NAME), "card.json"), cover, members)
    if image_format:
        raise ApplicationError(
            f"This {image_format.upper()} picture holds no card. Download the card as PNG, JSON or CHARX.",
            code="card_missing",
        )
    return CardFile(parse_json_object(data, "This file"))


def pack_card_file(card: CardFile, file_format: str) -> bytes:
    if file_format == "json":
        return dump_json(assets.convert_for_json(card.document, card.files), indent=2)
    if file_format == "charx":
        document, members = assets.convert_for_charx(card.document, card.files, card.picture)
        return charx.write_members({charx.CARD_MEMBER_NAME: dump_json(document, indent=2), **members})
    document, files = assets.convert_for_png(card.document, card.files)
    v2_document = document | {"spec": "chara_card_v2", "spec_version": "2.0"}
    return png.embed_card(
        pictures.convert_to_png(card.picture), {"chara": dump_json(v2_document), "ccv3": dump_json(document)}, files
    )


def dump_json(document: Any, indent: int | None = None) -> bytes:
    return json.dumps(document, ensure_ascii=False, indent=indent).encode()
