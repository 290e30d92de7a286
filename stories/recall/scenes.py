"""The memory source of a character made from a cast member: the scenes that they were in."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from django.db import transaction
from django.urls import reverse

from characters.models import Character
from conversations.memory import Memory, MemoryDescription, RetrievalContext
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.prompts import escape_tags

from ..ledger.scenes import iter_witnessed_texts
from ..models import CastMember, Chapter, LedgerEntry
from .models import BookPassage, SceneMemory
from .ranking import SEARCH_KEY_FIELDS, encode_terms, rank_texts

MAX_RECALLED_COUNT = 4
HEADING = "Moments from your own past that may bear on this:"


def copy_witnessed_scenes(member: CastMember, last_number: int, character: Character) -> None:
    """Give `character` what `member` witnessed in chapters 1 to `last_number`."""
    entries = LedgerEntry.objects.filter(chapter__story=member.story_id, chapter__number__lte=last_number)
    entries = entries.filter(scenes__contains=[{"present": [member.name]}]).order_by("chapter__number")
    for chapter_id, text, scenes in entries.values_list("chapter", "chapter__content", "scenes").iterator(20):
        passages = list(BookPassage.objects.filter(chapter=chapter_id).order_by("start")) or [BookPassage(start=0)]
        memories = []
        for start, end, part in (span for scene in scenes for span in iter_witnessed_texts(member.name, text, scene)):
            # The vector only ranks the text, so that of the passage around its middle serves.
            passage = passages[bisect_right(passages, (start + end) // 2, key=lambda row: row.start) - 1]
            keys = {"terms": encode_terms(part), "vector": passage.vector, "embedder_key": passage.embedder_key}
            texts = {"text": part, "source_text": text[start:end].strip()}
            memories.append(SceneMemory(character=character, chapter_id=chapter_id, **texts, **keys))
        SceneMemory.objects.bulk_create(memory for memory in memories if memory.text)


def delete_outdated_scenes(chapter: Chapter) -> None:
    """Delete the copies whose source text `chapter` no longer has."""
    rows = SceneMemory.objects.filter(chapter=chapter).values_list("pk", "source_text")
    SceneMemory.objects.filter(pk__in=[pk for pk, text in rows if text not in chapter.content]).delete()


class SceneSource:
    name = "scenes"
    title = "Scenes from the story"
    slot: Literal["system", "turn"] = "turn"
    max_tokens = 800

    def find_memories(self, context: RetrievalContext, token_budget: int) -> list[Memory]:
        speaker = context.speaker
        if not speaker or set(context.required_witnesses or ()) - {speaker.pk}:
            return []
        memories = SceneMemory.objects.filter(character=speaker)
        rows = list(memories.order_by("pk").values_list("pk", *SEARCH_KEY_FIELDS))
        indexes = rank_texts([(terms, vector, key) for _, terms, vector, key in rows], context.recent_texts[-1:])
        best_ids = [rows[index][0] for index in indexes[:MAX_RECALLED_COUNT]]
        texts = dict(memories.filter(pk__in=best_ids).values_list("pk", "text"))
        return [Memory(pk, escape_tags(texts[pk])) for pk in best_ids if pk in texts]

    def render_section(self, context: RetrievalContext, memories: Sequence[Memory]) -> str:
        texts = [memory.text for memory in sorted(memories, key=lambda memory: memory.ref)]
        if context.is_plain_text or self.name in context.positioned_sources:
            return "\n\n".join(texts if self.name in context.positioned_sources else [HEADING, *texts])
        return "\n".join(["<scenes>", HEADING, *(f"<scene>{text}</scene>" for text in texts), "</scenes>"])

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        memories = SceneMemory.objects.for_user(owner).filter(pk__in=refs)
        rows = memories.values_list("pk", "text", "chapter__story", "chapter__story__title", "chapter__number")
        return {
            pk: MemoryDescription(f"“{title}”, chapter {number}", text, reverse("story_chapter", args=[story, number]))
            for pk, text, story, title, number in rows
        }

    @transaction.atomic
    def forget_ref(self, owner: User, ref: int) -> None:
        lock_account(owner.pk)
        SceneMemory.objects.for_user(owner).filter(pk=ref).delete()

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> Mapping[int, Iterable[int]]:
        """A scene comes from no message, so no removal of one affects it."""
        return {}


scenes = SceneSource()
