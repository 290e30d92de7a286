"""Removes stale copies of private card extensions, such as the diary, from the rest of a card file.

Other tools embed full copies of a card: next to `data`, in a JSON string, or in the PNG icon of a CHARX.
"""

import base64
import json
from collections.abc import Collection
from typing import Any

from memoryproject.core.errors import ApplicationError, TooLargeError
from memoryproject.core.text import load_json

from . import png


class Scrubber:
    def __init__(self, keys: Collection[str]) -> None:
        self.keys = keys
        self._unpacked_bytes = 0

    def scrub_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.scrub_value(item) for key, item in value.items() if key not in self.keys}
        if isinstance(value, list):
            return [self.scrub_value(item) for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith("data:"):
            header, separator, text = value.partition(";base64,")
            if (payload := png.decode_base64(text.encode())) and (scrubbed := self.scrub_file(payload)) != payload:
                return header + separator + base64.b64encode(scrubbed).decode()
        elif value.lstrip().startswith("{") and any(f'"{key}"' in value for key in self.keys):
            return self.scrub_file(value.encode()).decode()
        return value

    def scrub_file(self, data: bytes) -> bytes:
        """Return `data` without the private keys, or b"" if it contains one that cannot be removed."""
        if data.startswith(png.SIGNATURE):
            try:
                chunks = png.read_chunks(data)
                safe_chunks = [chunk for chunk in chunks if chunk.keyword is None or not self._chunk_has_key(chunk)]
                data = data if safe_chunks == chunks else png.write_chunks(safe_chunks)
            except TooLargeError:
                raise
            except ApplicationError:
                pass
        if not self._contains_key(data):
            return data
        try:
            return json.dumps(self.scrub_value(load_json(data, "A file in this card")), ensure_ascii=False).encode()
        except ApplicationError:
            return b""

    def _chunk_has_key(self, chunk: png.Chunk) -> bool:
        text = chunk.read_text(self._unpacked_bytes)
        self._unpacked_bytes += len(text)
        return self._contains_key(text) or self._contains_key(png.decode_base64(text) or b"")

    def _contains_key(self, data: bytes) -> bool:
        return any(f'"{key}"'.encode() in data for key in self.keys)
