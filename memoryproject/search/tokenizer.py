"""Turns text into an embedder's token ids.

The `tokenizers` library needs a second and 135 MB in each process for a byte-level BPE of 180,000 tokens. Such a
vocabulary is therefore stored as a sorted table of hashes, which processes memory-map and share.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import regex

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

TOKENIZER_FILE, BPE_TABLE_FILE, BPE_OPTIONS_FILE = "tokenizer.json", "bpe.npy", "bpe.json"
MAX_TOKENS = 256
# Merging takes quadratic time, so a longer run of letters is cut into pieces.
_MAX_PIECE_BYTES = 768
_MAX_CHARACTERS = 32 * MAX_TOKENS
_NO_TOKEN = 2**32


class MappedBpeTokenizer:
    """A byte-level BPE in which a token's id is also the rank of the merge that makes it."""

    def __init__(self, directory: Path) -> None:
        options = json.loads((directory / BPE_OPTIONS_FILE).read_bytes())
        self._pattern, (self._start_id, self._end_id) = regex.compile(options["pattern"]), options["special_ids"]
        # A memoryview is several times faster than an array at reading one item.
        hashes, token_ids = np.load(directory / BPE_TABLE_FILE, mmap_mode="r")
        self._hashes, self._ids = memoryview(hashes), memoryview(token_ids)

    def tokenize(self, text: str) -> list[int]:
        token_ids = [self._start_id]
        for match in self._pattern.finditer(text[:_MAX_CHARACTERS]):
            piece = match[0].encode(errors="replace")
            for start in range(0, len(piece), _MAX_PIECE_BYTES):
                token_ids += self._merge_bytes(piece[start : start + _MAX_PIECE_BYTES])
                if len(token_ids) >= MAX_TOKENS:
                    return [*token_ids[: MAX_TOKENS - 1], self._end_id]
        return [*token_ids[: MAX_TOKENS - 1], self._end_id]

    def _merge_bytes(self, piece: bytes) -> list[int]:
        if (token_id := self._find_id(piece)) != _NO_TOKEN:
            return [token_id]
        # The library drops a byte that has no token before it merges.
        parts = [part for byte in piece if self._find_id(part := bytes([byte])) != _NO_TOKEN]
        # Item i is the id of parts[i] + parts[i + 1].
        pair_ids = [self._find_id(first + second) for first, second in pairwise(parts)]
        while (lowest_id := min(pair_ids, default=_NO_TOKEN)) != _NO_TOKEN:
            index = pair_ids.index(lowest_id)
            parts[index] += parts.pop(index + 1)
            del pair_ids[index]
            for neighbour in range(max(index - 1, 0), min(index + 1, len(pair_ids))):
                pair_ids[neighbour] = self._find_id(parts[neighbour] + parts[neighbour + 1])
        return [*map(self._find_id, parts)]

    def _find_id(self, token: bytes) -> int:
        index = bisect_left(self._hashes, token_hash := _hash_token(token))
        return self._ids[index] if index < len(self._hashes) and self._hashes[index] == token_hash else _NO_TOKEN


def load_tokenizer(directory: Path) -> Callable[[str], list[int]]:
    """Return a function that gives at most MAX_TOKENS ids for a text, including the start and end tokens."""
    if (directory / BPE_TABLE_FILE).exists():
        return MappedBpeTokenizer(directory).tokenize
    tokenizer = load_library_tokenizer(directory)
    return lambda text: tokenizer.encode(text).ids


def load_library_tokenizer(directory: Path) -> CompiledTokenizer:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(directory / TOKENIZER_FILE)
    tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
    return tokenizer.compile()


def write_bpe_table(directory: Path, reference: CompiledTokenizer, sample_texts: Sequence[str]) -> None:
    """Write the files of `MappedBpeTokenizer`, if it then agrees with `reference` on all `sample_texts`."""
    match json.loads((directory / TOKENIZER_FILE).read_bytes()):
        case {
            "normalizer": None,
            "pre_tokenizer": {"pretokenizers": [{"pattern": {"Regex": pattern}}, {"type": "ByteLevel"}]},
            "model": {"type": "BPE", "ignore_merges": True, "vocab": vocabulary},
        }:
            options = {"pattern": pattern, "special_ids": reference.encode("").ids}
        case _:
            return
    # The file spells a printable Latin-1 byte as itself, and the other bytes as consecutive characters from U+0100.
    unprintable_bytes = [*range(33), *range(127, 161), 173]
    to_latin1 = dict(enumerate(unprintable_bytes, 256))
    rows = sorted((_hash_token(token.translate(to_latin1).encode("latin-1")), pk) for token, pk in vocabulary.items())
    (directory / BPE_OPTIONS_FILE).write_text(json.dumps(options))
    np.save(directory / BPE_TABLE_FILE, np.ascontiguousarray(np.array(rows, np.uint64).T))
    tokenize = load_tokenizer(directory)
    if any(tokenize(text) != reference.encode(text).ids for text in sample_texts):
        (directory / BPE_TABLE_FILE).unlink()


def _hash_token(token: bytes) -> int:
    return int.from_bytes(blake2b(token, digest_size=8).digest())
