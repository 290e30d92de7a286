"""Measures the evidence in a reply's prompt, with cross-validated weights. Import this after `django.setup()`."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import mean
from typing import NamedTuple

from django.conf import settings

from conversations.memory import get_memory_sources
from conversations.prompt.memory_context import build_unstored_turn
from conversations.prompt.retrieval import compute_slot_budgets, retrieve_memories
from memoryproject.accounts.models import User
from memoryproject.search.ranking.network import Network
from usermemory.recall.formatting import build_quotations, render_recall_section
from usermemory.recall.models import SearchIndex
from usermemory.recall.relevance import open_turn_retriever
from usermemory.recall.selection import select_quoted_passages
from usermemory.recall.source import past_messages
from usermemory.service import SpeakerMemoryService

from .crossval import FOLD_COUNT, StoredHistory
from .labelled_sets import LANGUAGE_SETS, add_chatter, list_new_subjects

BYTES_PER_TOKEN = 4
# A long message counts as quoted if the prompt has this many of its letters in a row.
MIN_QUOTED_LETTERS = 160
CHATTER_QUESTION_COUNT = 20  # Per history.


class PromptMemory(NamedTuple):
    recalled_text: str
    token_count: float  # Of all memory sources.
    uncached_token_count: float


def build_prompt_memory(owner: User, network: Network, text: str) -> PromptMemory:
    """Retrieve memory for `text` as the first message of a new chat, ranking messages with `network`."""
    turn, sources = build_unstored_turn(owner, recent_texts=[text]), get_memory_sources()
    scope, passages = SpeakerMemoryService(turn).build_message_scope(), []
    with open_turn_retriever(turn, SearchIndex.Kind.MESSAGES, scope) as retriever:
        if retriever:
            retriever.network = network
            passages = select_quoted_passages(retriever, turn, past_messages.max_tokens)
    recalled_text = render_recall_section(turn, build_quotations(passages, turn)) if passages else ""
    budgets = compute_slot_budgets(sources, settings.CHAT_CONTEXT_TOKENS - settings.CHAT_REPLY_TOKENS)
    byte_counts = {"system": 0, "turn": len(recalled_text.encode())}
    for result in retrieve_memories([source for source in sources if source is not past_messages], turn, budgets):
        byte_counts[result.source.slot] += len(result.text.encode())
    return PromptMemory(
        recalled_text, sum(byte_counts.values()) / BYTES_PER_TOKEN, byte_counts["turn"] / BYTES_PER_TOKEN
    )


def compute_quoted_share(contents: Sequence[str], prompt_text: str) -> float:
    """Return the percentage of `contents` that `prompt_text` quotes."""
    prompt_letters = _extract_letters(prompt_text)
    return 100 * mean(
        any(
            letters[start : start + MIN_QUOTED_LETTERS] in prompt_letters
            for start in range(0, max(len(letters) - MIN_QUOTED_LETTERS, 0) + 1, MIN_QUOTED_LETTERS // 4)
        )
        for letters in map(_extract_letters, contents)
    )


def _extract_letters(text: str) -> str:
    return "".join(re.findall(r"[^\W_]+", html.unescape(text))).casefold()


def print_evidence_table(stored_histories: Sequence[StoredHistory], networks: Sequence[Network]) -> None:
    """`networks` has one item per fold. Only the recalled messages count as evidence, but all memory as tokens."""
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    shares_by_kind: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for source, fold, history, owner, _ in stored_histories:
        contents = {message["key"]: message["content"] for chat in history["conversations"] for message in chat}
        row, questions = figures[source], history["questions"]
        chatter_step = max(len(questions) // CHATTER_QUESTION_COUNT, 1)
        for index, question in enumerate(questions):
            evidence = [contents[key] for key in question["evidence"]]
            memory = build_prompt_memory(owner, networks[fold], question["text"])
            row["Evidence in the prompt, %"].append(share := compute_quoted_share(evidence, memory.recalled_text))
            row["Memory tokens"].append(memory.token_count)
            shares_by_kind[source][question.get("kind", "")].append(share)
            if index % chatter_step == 0 and source not in LANGUAGE_SETS:
                memory = build_prompt_memory(owner, networks[fold], add_chatter(history, question["text"]))
                row["Evidence after chatter, %"].append(compute_quoted_share(evidence, memory.recalled_text))
        for text in list_new_subjects(history, fold, FOLD_COUNT):
            memory = build_prompt_memory(owner, networks[fold], text)
            row["Uncached tokens for a new subject"].append(memory.uncached_token_count)
    print("\n| Cross-validated |", *(f"{source} |" for source in figures))
    for name in dict.fromkeys(name for row in figures.values() for name in row):
        print(f"| {name} |", *(f"{mean(row[name]):.1f} |" if name in row else "|" for row in figures.values()))
    for source, kinds in shares_by_kind.items():
        print(f"{source}:", ", ".join(f"{kind} {mean(shares):.0f}" for kind, shares in kinds.items()), flush=True)
