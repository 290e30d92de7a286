"""A simulation of Claude's documented prompt caching. Token counts depend only on the byte length of the text."""

import hashlib
import json
import threading
import time
from math import ceil

MIN_CACHED_TOKENS = 512
LOOKBACK_BLOCK_COUNT = 20
TTL_SECONDS = 300


def count_tokens(text):
    return ceil(len(text.encode(errors="replace")) / 4)


class PromptCache:
    def __init__(self):
        self._lock = threading.Lock()
        self._expiry_by_key = {}

    def process_request(self, request):
        """Update the cache, and return the prompt's total, cache read and cache write token counts."""
        # The tool definitions and the schema precede the messages in the cached prefix.
        preamble = "".join(json.dumps(value) for value in (request.body.get("tools"), request.schema) if value)
        digest = hashlib.sha256((request.model + preamble).encode())
        total_tokens, prefixes = count_tokens(preamble), []
        for role, text, _ in request.blocks:
            digest.update(json.dumps([role, text]).encode())
            total_tokens += count_tokens(text)
            prefixes.append((digest.digest(), total_tokens))
        breakpoints = [index for index, (_, _, has_breakpoint) in enumerate(request.blocks) if has_breakpoint]
        # Without breakpoints, an OpenAI-compatible server caches every prefix and does not charge for writes.
        is_automatic = request.protocol == "openai" and not breakpoints
        end_indexes = range(len(prefixes)) if is_automatic else breakpoints
        writes = [prefixes[end] for end in end_indexes if prefixes[end][1] >= MIN_CACHED_TOKENS]
        lookups = {
            prefix for end in end_indexes for prefix in prefixes[max(end + 1 - LOOKBACK_BLOCK_COUNT, 0) : end + 1]
        }
        now = time.monotonic()
        with self._lock:
            hits = [(key, tokens) for key, tokens in lookups if self._expiry_by_key.get(key, 0) > now]
            self._expiry_by_key |= {key: now + TTL_SECONDS for key, _ in hits + writes}
        read_tokens = max((tokens for _, tokens in hits), default=0)
        written_tokens = writes[-1][1] - read_tokens if writes and not is_automatic else 0
        return total_tokens, read_tokens, written_tokens
