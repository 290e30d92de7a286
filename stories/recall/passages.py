"""Find the passages of a book that queries call for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from memoryproject.core.prompts import escape_tags
from memoryproject.llm.tokens import estimate_tokens

from ..models import Story
from .index import build_passages, filter_unindexed
from .models import BookPassage
from .ranking import SEARCH_KEY_FIELDS, rank_texts

# Selection ends after this many passages have not fitted the budget or have repeated another.
MAX_SKIPPED_PASSAGES = 20


@dataclass(frozen=True, order=True)
class Passage:
    chapter: int
    start: int
    text: str

    def format_markup(self) -> str:
        return f'<passage chapter="{self.chapter}">{escape_tags(self.text)}</passage>'


def select_passages(story: Story, last_number: int, queries: Sequence[str], token_budget: int) -> list[Passage]:
    """Return the best passages of chapters 1 to `last_number` whose markup fits `token_budget`, in reading order."""
    selected: dict[str, Passage] = {}
    skipped_count = 0
    for passage in search_passages(story, last_number, queries):
        token_count = estimate_tokens(f"{passage.format_markup()}\n")
        if passage.text and passage.text not in selected and token_count <= token_budget:
            selected[passage.text] = passage
            token_budget -= token_count
        elif (skipped_count := skipped_count + 1) > MAX_SKIPPED_PASSAGES:
            break
    return sorted(selected.values())


def search_passages(story: Story, last_number: int, queries: Sequence[str]) -> Iterator[Passage]:
    """Yield the matching passages of chapters 1 to `last_number`, best first."""
    chapters = story.chapters.filter(number__lte=last_number)
    stored_passages = BookPassage.objects.filter(chapter__in=chapters).order_by("chapter__number", "start")
    # A chapter that the worker has not reached is searched by words alone.
    unindexed_texts = dict(filter_unindexed(chapters).values_list("pk", "content"))
    fields = ("chapter_id", "start", "end", *SEARCH_KEY_FIELDS)
    rows = list(stored_passages.exclude(chapter__in=unindexed_texts).values_list(*fields))
    for chapter_id, text in unindexed_texts.items():
        rows += [tuple(getattr(row, name) for name in fields) for row in build_passages(chapter_id, text)]

    @cache
    def load_chapter(chapter_id: int) -> tuple[int, str]:
        return chapters.filter(pk=chapter_id).values_list("number", "content").first() or (0, "")

    for index in rank_texts([(terms, vector, key) for *_, terms, vector, key in rows], queries):
        chapter_id, start, end, *_ = rows[index]
        number, text = load_chapter(chapter_id)
        yield Passage(number, start, text[start:end].strip())
