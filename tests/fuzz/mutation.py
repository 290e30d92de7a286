"""Structure-aware mutation. Byte mutations alone rarely pass a checksum, base64 decoding or JSON parsing."""

import base64
import copy
import json
import re
from contextlib import suppress
from random import Random

from characters.tests.samples import build_chunk, build_zip, read_zip

EDGE_VALUES = [
    *[None, True, False, 0, -1, 0.5, 2**15, 2**31, 2**63, -(2**63), 10**400, 1e308, 1e-320, float("nan")],
    *["", " ", "\0", "\ud800", "²", "٣", "9" * 5000, "a" * 300, "../x", "1e999", "0001-01-01T00:00:00+23:59"],
    *[[], {}, [[]], [None], [{}], [""], {"": {}}, {"\0": "\ud800"}, {"²": {}}],
]
_TEXT_CHUNK = re.compile(rb".{4}tEXt(\w+\0)([A-Za-z0-9+/=]+)", re.DOTALL)


class Mutator:
    """`mutate_raw` is libFuzzer's byte mutator."""

    def __init__(self, seeds, mutate_raw):
        self.seeds, self.mutate_raw, self.rng = seeds, mutate_raw, Random()
        self.words = sorted({word for seed in seeds for word in re.findall(rb"\s?[^\s{}]{1,40}|\{\{|\}\}", seed)})

    def __call__(self, data, max_size, seed):
        self.rng.seed(seed)
        # Most corpus entries are rejected early, so one mutation in five starts from a valid seed.
        return self.mutate_input(self.rng.choice(self.seeds) if self.rng.random() < 0.2 else data)[:max_size]

    def mutate_input(self, data):
        # An earlier mutation may have corrupted the container, so decoding can raise any exception.
        with suppress(Exception):
            if self.rng.random() < 0.8:
                return self.mutate_content(data)
        return self.mutate_bytes(data)

    def mutate_content(self, data):
        if data.startswith(b"PK"):
            members = read_zip(data)
            name = self.rng.choice(sorted(members))
            if self.rng.random() < 0.1:
                return build_zip(
                    {self.mutate_text(name) if key == name else key: value for key, value in members.items()}
                )
            return build_zip(members | {name: self.mutate_input(members[name])})
        if data.startswith(b"\x89PNG"):
            match = self.rng.choice(list(_TEXT_CHUNK.finditer(data)))
            end = match.start() + 12 + int.from_bytes(match[0][:4])
            card = self.mutate_input(base64.b64decode(data[match.start(2) : end - 4]))
            return data[: match.start()] + build_chunk(b"tEXt", match[1] + base64.b64encode(card)) + data[end:]
        lines = data.splitlines()
        index = self.rng.randrange(len(lines))
        lines[index] = json.dumps(self.mutate_json(json.loads(lines[index]))).encode()
        return b"\n".join(lines)

    def mutate_json(self, document):
        locations = list(_walk_json(document))
        parent, key = self.rng.choice(locations)
        roll = self.rng.random()
        if roll < 0.1:
            del parent[key]
        elif roll < 0.3:
            other, other_key = self.rng.choice(locations)
            parent[other_key if roll < 0.2 and isinstance(parent, dict) else key] = copy.deepcopy(other[other_key])
        elif roll < 0.6 and isinstance(parent[key], str):
            parent[key] = self.mutate_text(parent[key])
        else:
            parent[key] = self.rng.choice(EDGE_VALUES)
        return document

    def mutate_text(self, text):
        return self.mutate_bytes(text.encode(errors="replace")).decode(errors="ignore")

    def mutate_bytes(self, data):
        roll, index = self.rng.random(), self.rng.randint(0, len(data))
        if roll < 0.25:
            return data[:index] + self.rng.choice(self.words) + data[index:]
        if roll < 0.255:
            # Long repetitions trigger backtracking in regular expressions.
            return data[:index] + data[index : index + self.rng.randint(1, 4)] * 12_000 + data[index:]
        return self.mutate_raw(data, len(data) + 64)


def _walk_json(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _walk_json(value[key])
