"""Token count estimates that need no tokenizer, since each model has its own. They overestimate English text."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable
from math import ceil

from .catalog import Model
from .messages import ImagePart, ImageUrlPart, PromptMessage, ToolCallPart, ToolDefinition

# Claude scales a larger image down to about this many tokens.
IMAGE_TOKENS = 1_600
# English text has about one of these words in every ten tokens, and other languages have almost none.
_ENGLISH_STOPWORD_PATTERN = re.compile(
    r"\b(?:the|and|you|your|of|that|it|with|for|this|she|his|her|my|what|have|are|not|but)\b", re.I
)
_MAX_TOKENS_PER_STOPWORD = 15
_WEIGHT_PER_TOKEN = 20


def _get_byte_weight(byte: int) -> int:
    """Return the weight of one UTF-8 byte. A lead byte identifies the script and carries the character's weight."""
    character = chr(byte)
    if byte < 0x80:
        if character.islower() or character == " ":
            return 5
        return 12 if character.isupper() else 20 if character.isdigit() else 14
    if byte < 0xC0:
        return 0
    if byte in (0xD0, 0xD1):  # Cyrillic
        return 11
    if byte < 0xE0:  # Accented Latin, Greek, Hebrew and Arabic
        return 20
    return 26 if byte < 0xF0 else 60


_BYTE_WEIGHTS = bytes(map(_get_byte_weight, range(256)))
_COMMON_BYTES = b"abcdefghijklmnopqrstuvwxyz "


def estimate_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    # The common bytes share one weight, so they are counted instead of summed.
    other_weights = data.translate(_BYTE_WEIGHTS, _COMMON_BYTES)
    common_weight = _BYTE_WEIGHTS[_COMMON_BYTES[0]] * (len(data) - len(other_weights))
    return ceil((common_weight + sum(other_weights)) / _WEIGHT_PER_TOKEN)


def estimate_prompt_tokens(messages: Iterable[PromptMessage]) -> int:
    token_count = 0
    for message in messages:
        token_count += estimate_tokens(message.text)
        for part in message.content_parts:
            if isinstance(part, ImagePart | ImageUrlPart):
                token_count += IMAGE_TOKENS
            else:
                token_count += estimate_tokens(str(part.arguments) if isinstance(part, ToolCallPart) else part.text)
    return token_count


def estimate_tool_tokens(tools: Iterable[ToolDefinition]) -> int:
    return sum(estimate_tokens(tool.name + tool.description + json.dumps(tool.parameters_schema)) for tool in tools)


def clip_to_tokens(text: str, max_tokens: int) -> str:
    """Return the longest prefix of `text` whose estimate is at most `max_tokens`."""
    text = text[: max(max_tokens, 0) * 4]
    if estimate_tokens(text) <= max_tokens:
        return text
    return text[: bisect_right(range(1, len(text)), max_tokens, key=lambda end: estimate_tokens(text[:end]))]


def scale_token_budget(model: Model, token_budget: int, sample_texts: Iterable[str]) -> int:
    """Convert `token_budget` from the model's own tokens to estimated tokens of text like `sample_texts`.

    With an English-only tokenizer, other languages take up to twice the estimate.
    """
    if model.has_multilingual_tokenizer:
        return token_budget
    text = " ".join(sample_texts)
    english_tokens = len(_ENGLISH_STOPWORD_PATTERN.findall(text)) * _MAX_TOKENS_PER_STOPWORD
    english_share = min(english_tokens / max(estimate_tokens(text), 1), 1)
    # Rounded to halves, so that a chat's history window and cached prefix do not change with each message.
    rounded_share = round(english_share * 2) / 2
    return int(token_budget / (2 - rounded_share))
