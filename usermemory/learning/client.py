"""Structured model calls for facts, the profile and the summary."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Self

from django.utils.functional import cached_property
from pydantic import BaseModel

from conversations.memory import load_redactor
from memoryproject.llm import calls
from memoryproject.llm.catalog import Model
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens
from memoryproject.search.text.secrets import Redactor

MAX_INPUT_TOKENS = 6_000
CONTEXT_MESSAGE_TOKENS = 150


@dataclass(frozen=True)
class ExtractionClient:
    model: Model
    owner_id: int
    purpose: str
    # The model is too small to write reliable text, so it may only select the user's sentences.
    quotes_only: bool = field(default=False, kw_only=True)
    partition_id: int | None = field(default=None, kw_only=True)  # Its secrets are redacted.

    @classmethod
    def for_purpose(
        cls, owner_id: int, purpose: str, model: Model | None = None, partition_id: int | None = None
    ) -> Self:
        model = model or resolve_model("fast")
        return cls(model, owner_id, purpose, quotes_only=not model.writes_facts, partition_id=partition_id)

    @property
    def token_budget(self) -> int:
        """The token budget for chat text in one call, excluding the instructions and the output."""
        return min(MAX_INPUT_TOKENS, self.model.context_tokens // 3)

    @cached_property
    def redactor(self) -> Redactor:
        return load_redactor(self.owner_id, self.partition_id)

    def redact_and_clip(self, texts: Sequence[str], context_indexes: Container[int] = ()) -> list[str]:
        """Redact `texts`, abridge those at `context_indexes`, then clip the longest until all fit in one call."""
        redacted_texts = enumerate(self.redactor.redact_messages(texts))
        texts = [_abridge_text(text) if index in context_indexes else text for index, text in redacted_texts]
        clipped_texts, remaining_tokens = list(texts), self.token_budget
        for clipped_count, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
            clipped_texts[index] = clip_to_tokens(texts[index], remaining_tokens // (len(texts) - clipped_count))
            remaining_tokens -= estimate_tokens(clipped_texts[index])
        return clipped_texts

    def generate_output[Output: BaseModel](
        self, parts: Sequence[PromptMessage], output_model: type[Output], max_tokens: int
    ) -> Output:
        """Send `parts` with the user parts redacted. System and assistant parts are fixed instructions."""
        texts = iter(self.redactor.redact_markup(part.text for part in parts if part.role == "user"))
        parts = [part._replace(text=next(texts)) if part.role == "user" else part for part in parts]
        request = ModelRequest(parts, min(max_tokens, self.model.context_tokens // 4), {"temperature": 0})
        return calls.generate_structured_output(
            self.model, request, output_model, owner_id=self.owner_id, purpose=self.purpose
        )


def _abridge_text(text: str) -> str:
    """Keep the start of a long message, which names its subject, and its end, where a question usually is."""
    if estimate_tokens(text) <= CONTEXT_MESSAGE_TOKENS:
        return text
    head = clip_to_tokens(text, CONTEXT_MESSAGE_TOKENS // 3)
    tail = clip_to_tokens(text[::-1], 2 * CONTEXT_MESSAGE_TOKENS // 3)[::-1]
    return f"{head} … {tail}"
