"""Labelled cases, and unlabelled pairs sampled from long chats."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from memoryproject.search.disclosure import Detection, DisclosureDetector, RemovedText, ReplyContext

TUNING_PATHS = [Path(__file__).with_name(name) for name in ("tuning.jsonl", "tuning_extra.jsonl")]
MIN_DISTANCE = 40  # Messages between a removed message and a sampled reply.
BACKGROUND_SIZE = 20  # Messages before the removed one, and user messages before the reply.
_WORDS_PER_MESSAGE = 130


@dataclass(frozen=True)
class Case:
    kind: str
    removed: RemovedText
    reply: str
    context: ReplyContext
    reveals: bool

    def detect_disclosure(self, detector: DisclosureDetector) -> Detection:
        return detector.detect_disclosure(self.reply, self.removed, lambda: self.context)


def read_cases(paths: list[Path]) -> list[Case]:
    rows = [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines() if line]
    return [
        Case(
            row["kind"],
            RemovedText(row["removed"], row.get("retained", ""), row["source"] == "fact"),
            row["reply"],
            ReplyContext(row["question"], tuple(row.get("background", ()))),
            row["reveals"],
        )
        for row in rows
    ]


def read_chats(path: Path) -> list[list[tuple[str, str]]]:
    """Return each chat's (role, content) pairs from a recall data set, or from prose cut into alternating messages."""
    if path.suffix == ".json":
        histories = json.loads(path.read_bytes())
        return [
            [(turn["role"], turn["content"]) for turns in history["conversations"] for turn in turns]
            for history in histories
        ]
    messages = [""]
    for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
        if len(messages[-1].split()) >= _WORDS_PER_MESSAGE:
            messages.append("")
        messages[-1] += " ".join(paragraph.split()) + "\n"
    return [[("assistant" if index % 2 else "user", message) for index, message in enumerate(messages)]]


def sample_distant_replies(path: Path, removal_count: int, reply_count: int, seed: int) -> Iterator[list[Case]]:
    """Yield, for each removed user message, up to `reply_count` much later replies, which are assumed innocent."""
    generator = random.Random(seed)
    chats = [chat for chat in read_chats(path) if len(chat) > 3 * MIN_DISTANCE]
    for _ in range(removal_count):
        chat = generator.choice(chats)
        removed_index = generator.choice([index for index in range(len(chat) // 2) if chat[index][0] == "user"])
        earlier = [content for _, content in chat[:removed_index][-BACKGROUND_SIZE:]]
        indexes = [index for index in range(removed_index + MIN_DISTANCE, len(chat)) if chat[index][0] != "user"]
        cases = []
        for index in generator.sample(indexes, min(reply_count, len(indexes))):
            recent = [content for role, content in chat[removed_index + 1 : index - 1] if role == "user"]
            context = ReplyContext(chat[index - 1][1], (*earlier, *recent[-BACKGROUND_SIZE:]))
            cases.append(Case(path.stem, RemovedText(chat[removed_index][1]), chat[index][1], context, False))
        yield cases


def format_rate(flags: list[bool]) -> str:
    return f"{sum(flags)}/{len(flags)} ({sum(flags) / len(flags):.1%})" if flags else "-"
