"""Generating the text of a diary entry with a model. This module uses no diary table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from characters.prompting import PromptContext, expand_macros
from conversations.memory import load_redactor
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm import calls
from memoryproject.llm.catalog import Model
from memoryproject.llm.errors import ModelError, OutputTruncatedError
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens, scale_token_budget

from .chunking import split_into_chunks

PROMPTS = Path(__file__).with_name("prompts")
LENGTH_BY_SIZE = {
    "small": "two to four sentences",
    "medium": "one or two paragraphs",
    "large": "two to four paragraphs",
}
TEMPERATURE = 0.7
# Far more than an entry needs, because reasoning tokens count against it.
MAX_OUTPUT_TOKENS = 4096
INSTRUCTION_TOKENS = 250

ProgressCallback = Callable[[int, int], object]


@dataclass(frozen=True)
class EntryGenerator:
    owner_id: int
    model: Model
    prompt_context: PromptContext
    partition_id: int | None = None

    def generate_entry(
        self, lines: Sequence[tuple[str, str]], size: str, report_progress: ProgressCallback = lambda *_: None
    ) -> str:
        """Return an entry about the (name, text) `lines`. A long input is first summarised in chunks."""
        speaker = self.prompt_context.speaker
        redactor = load_redactor(self.owner_id, self.partition_id, is_role_play=not (speaker and speaker.knows_user))
        texts = redactor.redact_messages(text for _, text in lines)
        lines = [(name, text) for (name, _), text in zip(lines, texts, strict=True)]
        description = expand_macros(self.prompt_context, "{{description}}\n{{personality}}")[0]
        card = clip_to_tokens(description, self._context_tokens // 8)
        token_budget = self._context_tokens - self._max_output_tokens - estimate_tokens(card) - INSTRUCTION_TOKENS
        token_budget = scale_token_budget(self.model, token_budget, (text for _, text in lines))
        chunks, from_notes = (
            split_into_chunks((escape_tags(f"{name}: {text}") for name, text in lines), token_budget),
            False,
        )
        while len(chunks) > 1:
            notes: list[str] = []
            for chunk in chunks:
                report_progress(len(notes), len(chunks))
                note = self._generate_text("notes.txt", part=chunk, number=len(notes) + 1, count=len(chunks))
                notes.append(escape_tags(note))
            note_chunks, from_notes = split_into_chunks(notes, token_budget), True
            if len(note_chunks) >= len(chunks):
                raise ModelError(f"{self.model.name} could not shorten this chat enough. Try a stronger model.")
            chunks = note_chunks
        report_progress(0, 0)
        length = LENGTH_BY_SIZE[size]
        return self._generate_text("entry.txt", card=card.strip(), part=chunks[0], from_notes=from_notes, length=length)

    @property
    def _context_tokens(self) -> int:
        return min(self.model.context_tokens, settings.CHAT_CONTEXT_TOKENS)

    @property
    def _max_output_tokens(self) -> int:
        return min(MAX_OUTPUT_TOKENS, self._context_tokens // 5)

    def _generate_text(self, template_name: str, **context: object) -> str:
        text = render_prompt(PROMPTS / template_name, name=self.prompt_context.char, **context)
        request = ModelRequest([PromptMessage("user", text)], self._max_output_tokens, {"temperature": TEMPERATURE})
        result = calls.generate_text(self.model, request, owner_id=self.owner_id, purpose="diary")
        if result.cut_off:
            raise OutputTruncatedError(f"{self.model.name} ran past its length limit, so nothing was saved. Try again.")
        if not result.text.strip():
            raise ModelError(
                f"{self.model.name} wrote nothing. Try again, or choose another model.", code="model_empty_response"
            )
        return result.text.strip()
