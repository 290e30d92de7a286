"""Show what a chapter is written from."""

from typing import Any

from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import estimate_tokens

from ..models import Chapter, Story
from ..queries import compute_block_budget, list_missing_entries, load_block
from .context import compute_recall_budget, load_draft_context


def get_continuity_data(story: Story, number: int) -> dict[str, Any] | None:
    if not 1 <= number <= story.chapter_count + 1:
        return None
    model = resolve_model("writer")
    block = load_block(story, number, budget := compute_block_budget(story, model))
    chapter = story.chapters.without_text().filter(number=number).first() or Chapter(story=story, number=number)
    book = load_draft_context(story, chapter, model)
    return {
        "text": block.text,
        "token_count": block.token_count,
        "budget": budget,
        "included": block.included,
        "left_out": block.left_out,
        "missing_chapters": list_missing_entries(story, number),
        "book": book,
        "recall_text": book.text,
        "recall_token_count": estimate_tokens(book.text),
        "recall_budget": compute_recall_budget(story, model),
    }
