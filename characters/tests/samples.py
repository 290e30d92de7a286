"""Builders for card files that do not depend on the code under test."""

import base64
import io
import json
import struct
import zipfile
import zlib

from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image


def build_card(**data):
    return {"spec": "chara_card_v3", "spec_version": "3.0", "data": {"name": "Keeper", "first_mes": "Hello"} | data}


def build_image(image_format="PNG"):
    Image.new("RGB", (8, 8), "teal").save(buffer := io.BytesIO(), image_format)
    return buffer.getvalue()


def build_chunk(chunk_type, body):
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))


def encode_card(document):
    return base64.b64encode(json.dumps(document).encode())


def build_png(*chunks, **cards):
    image = build_image()
    text_chunks = [
        build_chunk(b"tEXt", name.encode() + b"\0" + encode_card(document)) for name, document in cards.items()
    ]
    return image[:-12] + b"".join([*text_chunks, *chunks]) + image[-12:]


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def read_zip(content):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return {name: archive.read(name) for name in archive.namelist()}


def build_upload(content, name="upload"):
    return SimpleUploadedFile(name, content if isinstance(content, bytes) else json.dumps(content).encode())


def upload_file(api, content, resource="characters"):
    return api.post(f"/api/{resource}", {"file": build_upload(content)}, format="multipart")
