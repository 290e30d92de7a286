from typing import Any

from django.db.models import Max, QuerySet
from pydantic import BaseModel, ConfigDict

from characters.models import Character, LoreEntry
from memoryproject.accounts.models import User
from memoryproject.accounts.registry import (
    RestoreContext,
    reference_mappings,
    register_erased_model,
    register_exported_model,
    register_undo_hook,
)

from .changes import Change, MessagesChanged, publish_change
from .imports.actions.undo_handlers import delete_empty_chats, delete_imported_messages, delete_unused_characters
from .models import Conversation, Member, Message, ReviewJob, TitleJob, ToolStatus, Version, Withdrawal
from .projects.models import Project
from .projects.portability import delete_empty_projects, derive_partitions, release_taken_user_ids
from .provenance.keys import renumber_key


class ToolCallRecord(BaseModel):
    name: str
    status: ToolStatus
    result_count: int


class Generation(BaseModel):
    """The part of `Version.generation` that is valid on another server."""

    model_config = ConfigDict(allow_inf_nan=False)

    model: str = ""
    memory: bool = True
    memories: list[tuple[str, int]] = []
    left_out: list[str] = []
    clipped: bool = False
    cut_off: bool = False
    tool_calls: list[ToolCallRecord] = []
    outline: list[tuple[str, int]] = []
    timed: dict[str, tuple[int, int, int]] = {}  # The sticky and cooldown state of lore, by entry id.


def renumber_positions(ids: RestoreContext, messages: list[Message]) -> list[Message]:
    """Position `messages` after the stored ones, since a chat from an earlier import may have been continued."""
    stored_messages = Message.objects.filter(conversation__in={message.conversation_id for message in messages})
    last_positions = dict(stored_messages.values_list("conversation").annotate(Max("position")))
    for message in messages:
        if not ids.is_new(Conversation, chat_id := message.conversation_id):
            message.position = last_positions[chat_id] = max(message.position, last_positions.get(chat_id, -1) + 1)
    return messages


def publish_imported(owner: User, messages: QuerySet) -> None:
    publish_change(MessagesChanged(owner.pk, Change.IMPORTED, messages))


def export_memory_references(owner: User, versions: list[dict[str, Any]]) -> None:
    pairs = [pair for version in versions for pair in (version["generation"] or {}).get("memories", [])]
    for name, reference in reference_mappings.items():
        if reference.before_export and (source_pairs := [pair for pair in pairs if pair[0] == name]):
            portable_refs = reference.before_export(owner, {ref for _, ref in source_pairs})
            for pair in source_pairs:
                pair[1] = portable_refs.get(pair[1], 0)


def convert_imported_versions(ids: RestoreContext, versions: list[Version]) -> list[Version]:
    for version in versions:
        if version.status == Version.Status.STREAMING:
            version.status = Version.Status.STOPPED
        if version.dependencies is not None:
            version.dependencies = [renumber_key(ids, key) for key in version.dependencies]
        if version.variables is not None:
            version.variables = {name: str(value) for name, value in version.variables.items()}
        if version.generation is not None:
            generation = Generation.model_validate(version.generation)
            known_refs = [(name, ref) for name, ref in generation.memories if name in reference_mappings]
            generation.memories = [
                (name, reference_mappings[name].remap_reference(ids, ref)) for name, ref in known_refs
            ]
            generation.timed = {str(ids.map_id(LoreEntry, int(pk))): state for pk, state in generation.timed.items()}
            version.generation = generation.model_dump(mode="json", exclude_unset=True)
    return versions


register_exported_model(
    Project, "conversations.project", before_restore=release_taken_user_ids, undo=delete_empty_projects
)
register_exported_model(
    Conversation,
    "conversations.conversation",
    title="chats",
    omit=["connection_id", "deleted", "partition", "has_end_user"],
    after_restore=derive_partitions,
    find_unpurged=lambda owner: Conversation.including_deleted.filter(owner=owner, deleted=True),
    undo=delete_empty_chats,
)
register_erased_model(TitleJob, "conversations.titlejob", title="title jobs")
register_exported_model(Member, "conversations.member", title="members of chats")
register_exported_model(
    Message,
    "conversations.message",
    omit=["send_key", "deleted"],
    find_unpurged=lambda owner: Message.including_deleted.filter(owner=owner, deleted=True),
    ids={"witnesses": Character},
    before_restore=renumber_positions,
    after_restore=publish_imported,
    undo=delete_imported_messages,
)
register_exported_model(
    Version,
    "conversations.version",
    title="versions of messages",
    find_rows=lambda owner: Version.objects.filter(owner=owner, message__deleted=False),
    find_unpurged=lambda owner: Version.objects.filter(owner=owner, message__deleted=True),
    omit=["streaming_in"],
    before_export=export_memory_references,
    before_restore=convert_imported_versions,
    filter_extensible=lambda versions: versions.filter(
        current_of__forgotten=False, current_of__hidden=False, forgotten=False, withdrawn=False
    ),
)
register_exported_model(
    Withdrawal,
    "conversations.withdrawal",
    title="withdrawals of replies",
    find_rows=lambda owner: Withdrawal.objects.filter(version__owner=owner),
    required_by="version",
)
register_erased_model(ReviewJob, "conversations.reviewjob", title="review jobs")
register_undo_hook(Character, delete_unused_characters)
