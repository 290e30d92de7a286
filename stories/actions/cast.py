"""Edit the cast, and start a chat with a cast member."""

from functools import cache
from typing import Any

from django.db import transaction

from characters.actions.characters import create_character
from conversations.actions.chats import create_conversation
from conversations.models import Conversation
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.routing import resolve_model

from ..codex.actions import copy_member_names, merge_member_entries
from ..ledger.entries import rename_characters
from ..ledger.knowledge import collect_knowledge
from ..ledger.names import fold_text
from ..models import MAX_ALIASES, MAX_NAME_LENGTH, CastMember, LedgerEntry, Story, VoiceReview
from ..name_history import NameHistory, replace_names
from ..prompts.fitting import PROMPT_DIRECTORY
from ..queries import compute_context_budget, list_missing_entries, load_cast_index, load_records
from ..recall.scenes import copy_witnessed_scenes
from . import rebuilds, runs

MAX_CARD_TOKENS = 4000


@transaction.atomic
def save_member(member: CastMember, **changes: Any) -> CastMember:
    """Create or update `member`, and update the ledger entries that use its old name or a new alias."""
    runs.lock_story(story := member.story)
    old_name = _refresh_member(member).name if member.pk else member.name
    for name, value in changes.items():
        setattr(member, name, value)
    if not fold_text(member.name):
        raise ApplicationError("A name needs at least one letter.", code="invalid_name")
    other_members = load_cast_index(story, excluded_id=member.pk)
    aliases = [*member.aliases, old_name]
    member.aliases = list(
        {fold_text(alias): alias for alias in aliases if fold_text(alias) not in ("", fold_text(member.name))}.values()
    )
    for name in [member.name, *member.aliases]:
        if other := other_members.names.get(fold_text(name)):
            raise ApplicationError(
                f"{other} is in the cast already. If they are one person, merge the two.", code="duplicate_cast_member"
            )
    member.edited = True
    member.save()
    _propagate_names(story)
    copy_member_names(member, is_renamed=member.name != old_name)
    return member


@transaction.atomic
def delete_member(member: CastMember) -> None:
    """Delete `member` but keep its ledger data, which is merged if its name becomes another member's alias."""
    runs.lock_story(member.story)
    member.delete()


@transaction.atomic
def merge_members(member: CastMember, target: CastMember) -> CastMember:
    """Move the names and ledger data of `member` to `target`, then delete `member`."""
    runs.lock_story(member.story)
    if _refresh_member(member) == _refresh_member(target):
        raise ApplicationError("Choose another cast member to merge this one into.", code="merge_with_self")
    if member.description and not target.description:
        target.description, target.found_in = member.description, member.found_in
        target.voice = target.voice or member.voice
        target.save()
    merge_member_entries(member, target)
    member.delete()
    used_names = load_cast_index(target.story).names
    aliases = [alias for alias in [member.name, *target.aliases, *member.aliases] if fold_text(alias) not in used_names]
    return save_member(target, aliases=aliases[:MAX_ALIASES])


def _refresh_member(member: CastMember) -> CastMember:
    return refresh_or_raise(member, "This cast member was deleted in the meantime.")


def _propagate_names(story: Story) -> None:
    cast = load_cast_index(story)

    @cache
    def get_canonical_name(name: str) -> str:
        return cast.find_exact(name) or name

    rebuilds.pin_thread_ids(story)
    changed_entries, fields = set(), ["data", "corrections", "previous_reading", "scenes"]
    for entry in LedgerEntry.objects.filter(chapter__story=story):
        for field in fields:
            if (renamed := rename_characters(getattr(entry, field), get_canonical_name)) != getattr(entry, field):
                setattr(entry, field, renamed)
                changed_entries.add(entry)
    LedgerEntry.objects.bulk_update(changed_entries, fields, batch_size=100)
    for name in set(story.chapters.values_list("point_of_view", flat=True)):
        if name != get_canonical_name(name):
            story.chapters.filter(point_of_view=name).update(point_of_view=get_canonical_name(name))
    changed_reviews = set()
    for review in VoiceReview.objects.filter(chapter__story=story):
        for check in review.data["voice_checks"]:
            if check["character"] != (name := get_canonical_name(check["character"])):
                check["character"] = name
                changed_reviews.add(review)
    VoiceReview.objects.bulk_update(changed_reviews, ["data"], batch_size=100)


@transaction.atomic
def start_member_chat(member: CastMember, number: int) -> Conversation:
    """Create a character from `member` as of the end of chapter `number`, and return a new chat with it."""
    story = member.story
    runs.lock_story(story)
    if not story.chapters.filter_published().filter(number=number).exists():
        raise ApplicationError(f"Chapter {number} is not written yet.", code="chapter_not_written")
    if missing_numbers := list_missing_entries(story, number + 1):
        raise ConflictError(
            f"Chapter {missing_numbers[0]} has no ledger entry yet, so what they knew is not known. Build it first.",
            code="ledger_entry_missing",
        )
    token_budget = min(MAX_CARD_TOKENS, compute_context_budget(story, resolve_model("chat"), 0.25))
    is_introduced_later = member.found_in is not None and member.found_in.number > number
    card_fields = {
        "description": render_prompt(
            PROMPT_DIRECTORY / "card.txt",
            name=member.name,
            description="" if is_introduced_later else member.description,
            knowledge=collect_knowledge(member.name, load_records(story, number), token_budget),
        ),
        "personality": "" if is_introduced_later else escape_tags(member.voice),
        # An imported story's setting was generated from the whole book, so it may reveal later chapters.
        "scenario": "" if story.imported else escape_tags(story.setting),
    }
    replacements = NameHistory(story, number, hide_unused=True).build_replacements(story.cast.all())
    name, suffix = replacements.get(member.name, member.name), f" (chapter {number})"
    character = create_character(
        story.owner,
        name[: MAX_NAME_LENGTH - len(suffix)] + suffix,
        nickname=name,
        creator_notes=f"From “{story.title}”, as of the end of chapter {number}.",
        tags=["story"],
        # Escape double braces, which a card would expand as a macro.
        **{field: replace_names(text, replacements).replace("{{", "{ {") for field, text in card_fields.items()},
    )
    copy_witnessed_scenes(member, number, character)
    return create_conversation(story.owner, [character], title=f"{name[:80]} after chapter {number}")[0]
