"""Content handling that both protocols share."""

import re

REASONING_TEXT = "Hmm."
IMAGE_SIGNATURES = {"image/png": "iVBORw0K", "image/jpeg": "/9j/", "image/gif": "R0lGOD", "image/webp": "UklGR"}


def list_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def flatten_messages(messages):
    """Return (role, text, has_breakpoint) for each content block. A block without text has an empty string."""
    return [
        (message["role"], block.get("text", block.get("content", "")), "cache_control" in block)
        for message in messages
        for block in list_blocks(message.get("content"))
    ]


def is_valid_image(media_type, base64_data):
    """Return whether `base64_data` is base64 and starts with the file signature of `media_type`."""
    is_base64 = re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", base64_data) and len(base64_data) % 4 == 0
    return bool(is_base64) and media_type in IMAGE_SIGNATURES and base64_data.startswith(IMAGE_SIGNATURES[media_type])


def is_valid_tool(name, schema):
    return bool(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)) and schema.get("type") == "object"


def split_json(text):
    """Split tool arguments into fragments that are not valid JSON on their own, as the real servers do."""
    return [text[start : start + 7] for start in range(0, len(text), 7)]
