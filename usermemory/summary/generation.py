"""Generating the text of a summary part with a model, or by extracting sentences if the model is too small."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched
from math import ceil
from pathlib import Path

from django.conf import settings
from pydantic import BaseModel

from memoryproject.core.prompts import render_prompt
from memoryproject.llm.errors import InvalidOutputError
from memoryproject.llm.messages import PromptMessage
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from memoryproject.search.text.passages import split_sentences
from memoryproject.search.text.secrets import REDACTED, redact_secrets
from memoryproject.search.text.terms import extract_words
from usermemory.learning.client import ExtractionClient
from usermemory.learning.quotes import is_uninformative

PROMPTS = Path(__file__).with_name("prompts")
PARTS_PER_SUMMARY = 6
SAMPLE_TOKENS = 150


class Summary(BaseModel):
    summary: str


def get_part_tokens() -> int:
    return settings.SUMMARY_TOKENS // PARTS_PER_SUMMARY


def summarise_messages(client: ExtractionClient, lines: Sequence[tuple[str, str]]) -> str:
    """Return a summary of `lines`, the (speaker, text) of each message."""
    names, texts = [name for name, _ in lines], redact_secrets(text for _, text in lines)
    if len(texts) > 1 and sum(map(estimate_tokens, texts)) > client.token_budget:
        return condense_parts(client, _sample_key_lines(list(zip(names, texts, strict=True)), client.token_budget))
    lines = list(zip(names, client.redact_and_clip(texts), strict=True))
    if client.quotes_only:
        return select_key_lines(_list_informative_lines(lines), get_part_tokens())
    return _generate_summary(client, lines=lines)


def _sample_key_lines(lines: Sequence[tuple[str, str]], token_budget: int) -> list[str]:
    """Return key sentences from each chunk of `lines`, which are too long for `token_budget` as a whole."""
    chunk_size = ceil(len(lines) / max(token_budget // SAMPLE_TOKENS, 1))
    chunks = batched(lines, chunk_size, strict=False)
    return [select_key_lines(_list_informative_lines(chunk), SAMPLE_TOKENS) for chunk in chunks]


def _list_informative_lines(lines: Sequence[tuple[str, str]]) -> list[str]:
    return [
        f"{name}: {sentence}" for name, text in lines for sentence in split_sentences(text) if _is_informative(sentence)
    ]


def condense_parts(client: ExtractionClient, parts: Sequence[str]) -> str:
    if client.quotes_only:
        return select_key_lines([line for part in parts for line in part.splitlines()], get_part_tokens())
    return _generate_summary(client, parts=parts)


def _generate_summary(client: ExtractionClient, **context: object) -> str:
    prompt = render_prompt(PROMPTS / "summarise.txt", words=get_part_tokens() * 3 // 5, **context)
    text = client.generate_output(
        [PromptMessage("user", prompt)], Summary, max_tokens=4 * get_part_tokens()
    ).summary.strip()
    if not text:
        raise InvalidOutputError(
            f"{client.model.name} sent an empty summary. Try again, or use a stronger model.",
            code="model_empty_response",
        )
    return clip_to_tokens(redact_secrets([text])[0], 2 * get_part_tokens())


def _is_informative(sentence: str) -> bool:
    return REDACTED not in sentence and not sentence.endswith("?") and not is_uninformative(sentence)


def select_key_lines(lines: Sequence[str], token_budget: int) -> str:
    """Greedily select the `lines` that cover the most frequent words within `token_budget`, in their original order."""
    line_words = [{word[0] for word in extract_words(line.partition(": ")[2])} for line in lines]
    sizes = [estimate_tokens(line) + 1 for line in lines]
    weights = Counter(word for word_set in line_words for word in word_set)

    def compute_gain(index: int) -> float:
        return sum(weights[word] ** 0.5 for word in line_words[index]) / sizes[index] ** 0.5

    def has_new_word(index: int) -> bool:
        return any(weights[word] for word in line_words[index])

    selected = []
    while candidates := [index for index, size in enumerate(sizes) if size <= token_budget and has_new_word(index)]:
        selected.append(best_index := max(candidates, key=compute_gain))
        token_budget -= sizes[best_index]
        for word in line_words[best_index]:
            weights[word] = 0
    return "\n".join(lines[index] for index in sorted(selected))
