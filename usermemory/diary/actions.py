"""Every write to a diary entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone
from django.utils.text import slugify

from characters.models import Character
from conversations.actions.history import check_message_length, lock_conversation
from conversations.models import Conversation, Message
from conversations.prompt.chat_context import ChatContext
from conversations.provenance.keys import SourceKind
from conversations.provenance.removals import Reach, Removal
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.accounts.models import lock_account
from memoryproject.core.errors import ApplicationError, ConflictError, NotFoundError
from memoryproject.search.disclosure import RemovedText

from .generation import EntryGenerator, ProgressCallback
from .models import Entry, Size, Source


@dataclass(frozen=True)
class EntryDraft:
    """A generated entry that is not stored yet."""

    character: Character
    conversation: Conversation
    size: str
    content: str
    source_rows: Sequence[tuple[int, int, int]]  # The (message id, version id, position) of each source message.


def filter_witnessed_messages(
    character: Character, conversation: Conversation, before: int | None = None
) -> QuerySet[Message]:
    return conversation.filter_history_for(character, before).filter_rememberable().exclude(current__content="")


def filter_uncovered_messages(
    character: Character, conversation: Conversation, before: int | None = None
) -> QuerySet[Message]:
    entries = Entry.objects.filter(character=character, conversation=conversation)
    last_position = entries.aggregate(last=Max("last_position", default=-1))["last"]
    return filter_witnessed_messages(character, conversation, before).filter(position__gt=last_position)


def select_source_messages(
    character: Character, conversation: Conversation, whole: bool = False, before: int | None = None
) -> QuerySet[Message]:
    """Return the messages after the character's last entry, or all that it witnessed if `whole` or none is newer."""
    if not whole and (uncovered := filter_uncovered_messages(character, conversation, before)).exists():
        return uncovered
    return filter_witnessed_messages(character, conversation, before)


def select_rewrite_messages(entry: Entry) -> QuerySet[Message]:
    if entry.conversation is None:
        raise ApplicationError(
            "The chat behind this entry is not here, so it cannot be rewritten. Edit it instead.",
            code="source_conversation_missing",
        )
    messages = filter_witnessed_messages(entry.character, entry.conversation, entry.last_position + 1)
    return messages.filter(position__gte=entry.first_position)


def draft_entry(
    character: Character,
    conversation: Conversation,
    messages: QuerySet[Message],
    size: str,
    report_progress: ProgressCallback = lambda *_: None,
) -> EntryDraft:
    """Generate an entry from `messages`. This calls the model, so run it outside any transaction."""
    fields = ["pk", "current", "position", "role", "current__name", "current__content"]
    rows = list(messages.order_by("position").values_list(*fields))
    if not rows:
        raise ApplicationError(
            f"{character.name} has nothing to write about here. Messages that are hidden, forgotten, sent with "
            "memory off or said in their absence do not count.",
            code="no_diary_source",
        )
    chat_context = ChatContext.load(conversation)
    prompt_context = chat_context.build_prompt_context(character)
    lines = [(name or (prompt_context.user if role == "user" else "Someone"), text) for *_, role, name, text in rows]
    generator = EntryGenerator(character.owner_id, chat_context.model, prompt_context, conversation.partition_id)
    content = generator.generate_entry(lines, size, report_progress)
    return EntryDraft(character, conversation, size, content, [row[:3] for row in rows])


@transaction.atomic
def store_draft(draft: EntryDraft, replaced_entry: Entry | None = None) -> Entry:
    """Store `draft` if its source messages are unchanged. A `replaced_entry` keeps its id and date."""
    _lock_character(draft.character)
    version_ids = [version_id for _, version_id, _ in draft.source_rows]
    if Message.objects.filter_rememberable().filter(current__in=version_ids).count() != len(version_ids):
        raise ConflictError(
            "The chat changed while the entry was being written, so it was not saved. Try again.", code="source_changed"
        )
    fields = {"size": draft.size, "first_position": draft.source_rows[0][2], "last_position": draft.source_rows[-1][2]}
    if replaced_entry:
        entry = _update_entry(replaced_entry, content=draft.content, outdated=False, **fields)
        entry.sources.all().delete()
    else:
        chat = lock_conversation(draft.conversation)  # It may have moved to another project meanwhile.
        entry = add_entry(draft.character, draft.content, conversation=chat, source_chat=str(chat.pk), **fields)
    sources = (Source(entry=entry, message_id=message, version_id=version) for message, version, _ in draft.source_rows)
    Source.objects.bulk_create(sources, batch_size=2000)
    return entry


def write_entry(character: Character, conversation: Conversation, size: str, whole: bool = False) -> Entry:
    messages = select_source_messages(character, conversation, whole)
    return store_draft(draft_entry(character, conversation, messages, size))


def rewrite_entry(entry: Entry, size: str = "") -> Entry:
    messages, size = select_rewrite_messages(entry), size or entry.size or Size.MEDIUM
    assert entry.conversation
    return store_draft(draft_entry(entry.character, entry.conversation, messages, size), entry)


def write_entry_from_lines(character: Character, lines: Sequence[tuple[str, str]], size: str, name: str = "") -> Entry:
    """Write an entry from the (name, text) `lines` of an API request. They are not stored, so it has no sources."""
    chat_context = ChatContext.for_character(character)
    prompt_context = chat_context.build_prompt_context(character)
    if name:
        speaker = Character(name=name, description=character.description, personality=character.personality)
        prompt_context = replace(prompt_context, speaker=speaker)
    names = {"user": prompt_context.user, "assistant": prompt_context.char}
    lines = [(names.get(speaker_name, speaker_name), text) for speaker_name, text in lines]
    content = EntryGenerator(character.owner_id, chat_context.model, prompt_context).generate_entry(lines, size)
    label = f"{slugify(prompt_context.char, allow_unicode=True)}_{timezone.localdate()}"
    return add_entry(character, content, size=size, source_chat=label)


@transaction.atomic
def add_entry(character: Character, content: str, **fields: Any) -> Entry:
    check_message_length(content)
    _lock_character(character)
    entry = build_entry(character, content=content, **fields)
    entry.save()
    return entry


def build_entry(character: Character, **fields: Any) -> Entry:
    return Entry(owner_id=character.owner_id, character=character, witnesses=[character.pk], **fields)


@transaction.atomic
def edit_entry(entry: Entry, content: str) -> Entry:
    """Replace the content of `entry` and clear its `outdated` flag."""
    check_message_length(content)
    withdraw_dependents(entry.owner_id, [build_entry_removal(keep_entry(entry), retained=content)])
    return _update_entry(keep_entry(entry), content=content)


@transaction.atomic
def keep_entry(entry: Entry) -> Entry:
    """Clear `outdated` and point the sources at their current versions, so that a further change sets it again."""
    lock_account(entry.owner_id)
    current_version = Message.objects.filter_rememberable().filter(pk=OuterRef("message")).values("current")
    entry.sources.update(version=Subquery(current_version))
    return _update_entry(entry, outdated=False)


@transaction.atomic
def delete_entry(entry: Entry) -> None:
    lock_account(entry.owner_id)
    Entry.objects.filter(pk=entry.pk).delete()
    withdraw_dependents(entry.owner_id, [build_entry_removal(entry)])


def build_entry_removal(entry: Entry, retained: str = "") -> Removal:
    return Removal(RemovedText(entry.content, retained), Reach({SourceKind.DIARY_ENTRY.build_key(entry.pk)}))


def filter_entries_by_sources(sources: QuerySet[Source]) -> QuerySet[Entry]:
    return Entry.objects.filter(pk__in=sources.values("entry"))


def remove_sources(sources: QuerySet[Source], keep_entries: bool) -> None:
    if not keep_entries:
        filter_entries_by_sources(sources).delete()
        return
    entry_ids = list(filter_entries_by_sources(sources).values_list("pk", flat=True))
    sources.delete()
    refresh_outdated_flags(Entry.objects.filter(pk__in=entry_ids))
    # A detached entry of an isolated or hidden chat would otherwise enter every prompt.
    is_closed = Q(conversation__isolated=True) | Q(conversation__remembers=False)
    Entry.objects.filter(is_closed, pk__in=entry_ids, sources=None).update(outdated=True)


def refresh_outdated_flags(entries: QuerySet[Entry]) -> None:
    """Set `outdated` on those of `entries` that have a source that is no longer current, and clear it on the rest."""
    current_message = Message.objects.filter_rememberable().filter(current=OuterRef("version"))
    stale_sources = Source.objects.filter(entry=OuterRef("pk"), version__isnull=False).exclude(Exists(current_message))
    entries.update(outdated=Exists(stale_sources))


def _lock_character(character: Character) -> None:
    lock_account(character.owner_id)
    if not Character.objects.filter(pk=character.pk).exists():
        raise NotFoundError("This character has been deleted.")


def _update_entry(entry: Entry, **fields: Any) -> Entry:
    if not Entry.objects.filter(pk=entry.pk).update(**fields):
        raise NotFoundError("This entry has been deleted.")
    entry.refresh_from_db()
    return entry
