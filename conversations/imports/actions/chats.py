"""Store a batch of chats, adding only what earlier imports did not.

Unlike `history.store_messages`, this shares queries across chats, because an export can have thousands.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.db.models import Value
from django.db.models.functions import Greatest
from django.utils import timezone

from characters.actions.personas import get_default_persona
from characters.models import Lorebook, Persona
from memoryproject.accounts.models import User
from memoryproject.accounts.registry import mask_uuid
from memoryproject.core.bulk import copy_rows, reserve_ids

from ...actions.history import get_next_position
from ...changes import Change, MessagesChanged, publish_change
from ...models import Conversation, Member, Message, Version
from ...witnesses import ASSISTANT_WITNESS
from ..formats.parsed import LineVersion, ParsedChat, ParsedLine, compute_fingerprint
from ..history import ImportedLineState, ImportHistory, PreviousImport, map_fallback_keys
from ..models import Import, ImportedChatRecord
from ..report import Report
from .assets import AssetRegistry
from .branches import resolve_branch, select_imported_version

ALREADY_IMPORTED_CATEGORY = "Messages that an earlier import brought"
REMOVED_CATEGORY = "Messages that you had deleted or edited here"
OUT_OF_ORDER_CATEGORY = "Messages changed in the middle of a chat that was imported before"

# An imported line that has new versions or a different selected version.
ChangedLine = tuple[ParsedLine, ImportedLineState]


@dataclass
class ChatImportPlan:
    chat: ParsedChat
    previous: PreviousImport
    new_lines: list[ParsedLine] = field(default_factory=list)
    changed_lines: list[ChangedLine] = field(default_factory=list)
    conversation: Conversation = field(init=False)


def store_chats(job: Import, chats: Sequence[ParsedChat], assets: AssetRegistry, report: Report) -> None:
    """Store `chats`, which must have distinct keys. The caller holds the account's lock."""
    if not chats:
        return
    history = ImportHistory(job.owner_id, chats)
    plans = [plan for chat in chats if (plan := _plan_chat(job, chat, history, report))]
    assets.clear_cache()
    _assign_conversations(job.owner, plans, assets, history)
    message_ids = iter(reserve_ids(Message, sum(len(plan.new_lines) for plan in plans)))
    version_ids = iter(reserve_ids(Version, sum(len(line.texts) for plan in plans for line in plan.new_lines)))
    messages, versions, records = [], [], []
    for plan in plans:
        chat, conversation = plan.chat, plan.conversation
        record = ImportedChatRecord(owner_id=job.owner_id, job=job, conversation=conversation, chat=plan.previous.chat)
        vars(record).update(vars(chat.key_metadata), keys=chat.keys, family=chat.family)
        for line, state in plan.changed_lines:
            record.versions += _add_swipes(plan, line, state, assets)
            record.append_line(line, 0, max(len(line.texts), plan.previous.version_counts[line.key]), line.selected)
        start = get_next_position(conversation) if plan.previous.is_imported else 0
        for position, line in enumerate(plan.new_lines, start):
            pk = next(message_ids)
            line_versions = [_build_version(plan, line, text, assets, next(version_ids), pk) for text in line.texts]
            for version in line_versions if position == 0 else ():
                version.variables = chat.variables or None
            versions += line_versions
            messages.append(
                Message(
                    pk=pk,
                    owner_id=job.owner_id,
                    conversation_id=conversation.pk,
                    position=position,
                    role=line.role,
                    current_id=line_versions[line.selected].pk,
                    witnesses=assets.resolve_character_ids([*chat.cast, *line.extra_witnesses]) or [ASSISTANT_WITNESS],
                    hidden=line.hidden,
                    forgotten=line.forgotten or not conversation.remembers,
                    created_at=line.sent_at or job.created_at,
                )
            )
            record.append_line(line, pk, len(line.texts), line.selected)
        record.drop_text_keys_except({*plan.previous.messages, *record.lines})
        records.append(record)
        job.conversations += job.pk not in plan.previous.import_ids
        report.left_out.update(chat.left_out)
        for skipped in chat.skipped:
            report.add_skipped(skipped, conversation_id=conversation.pk)
    copy_rows(Message, messages)
    copy_rows(Version, versions)
    ImportedChatRecord.objects.bulk_create(records)
    job.messages += len(messages)
    swipe_count = sum(len(record.versions) for record in records)
    report.added["Other versions of messages"] += len(versions) - len(messages) + swipe_count
    if messages:
        # The lock is held, so no other message of this account has an id in this range.
        stored = Message.objects.filter(owner=job.owner_id, pk__range=(messages[0].pk, messages[-1].pk))
        publish_change(MessagesChanged(job.owner_id, Change.IMPORTED, stored))


def _plan_chat(job: Import, chat: ParsedChat, history: ImportHistory, report: Report) -> ChatImportPlan | None:
    report.add_program(chat.program)
    previous_imports = history.list_previous_imports(chat)
    if chat.path:
        previous = resolve_branch(job, chat, previous_imports, report)
    else:
        previous = next(iter(previous_imports), PreviousImport())
    if previous.is_imported and previous.conversation is None:
        report.left_out[REMOVED_CATEGORY] += len(chat.lines)
        return None
    imported_indexes = [index for index, line in enumerate(chat.lines) if previous.contains_line(line)]
    first_new_index = max(imported_indexes, default=-1) + 1
    report.left_out[ALREADY_IMPORTED_CATEGORY] += len(imported_indexes)
    report.left_out[OUT_OF_ORDER_CATEGORY] += first_new_index - len(imported_indexes)
    plan = ChatImportPlan(chat, previous, changed_lines=_list_changed_lines(job.owner_id, chat, previous))
    new_lines = chat.lines[first_new_index:]
    fallback_keys = map_fallback_keys(new_lines)
    related_imports = history.list_related_imports(chat)
    related_states = [related.get_line_states(job.owner_id, fallback_keys) for related in related_imports]
    for line in new_lines:
        line_states = {states.get(line.key) for states in related_states}
        if ImportedLineState.DELETED in line_states or ImportedLineState.EDITED in line_states:
            report.left_out[REMOVED_CATEGORY] += 1
        else:
            line.forgotten |= ImportedLineState.FORGOTTEN in line_states
            plan.new_lines.append(line)
    return plan if plan.new_lines or plan.changed_lines else None


def _list_changed_lines(owner_id: int, chat: ParsedChat, previous: PreviousImport) -> list[ChangedLine]:
    has_changed_path = not all(map(previous.is_up_to_date, chat.path))
    lines = []
    for line in chat.lines:
        if line.key in previous.version_counts:
            has_new_versions = len(line.texts) > previous.version_counts[line.key]
            if has_new_versions or (has_changed_path and previous.has_different_selection(line)):
                lines.append(line)
    states = previous.get_line_states(owner_id, map_fallback_keys(lines))
    return [(line, state) for line in lines if (state := states.get(line.key)) and state != ImportedLineState.DELETED]


def _assign_conversations(
    owner: User, plans: Sequence[ChatImportPlan], assets: AssetRegistry, history: ImportHistory
) -> None:
    families = _map_family_ids([plan.chat for plan in plans if plan.chat.family], history)
    existing = Conversation.objects.in_bulk([plan.previous.conversation for plan in plans if plan.previous.is_imported])
    now, default_persona = timezone.now(), get_default_persona(owner.pk)
    default_persona_id = default_persona.pk if default_persona else None
    for plan in plans:
        chat, updated_at = plan.chat, min(plan.chat.lines[-1].sent_at or now, now)
        if plan.previous.is_imported:
            plan.conversation = existing[plan.previous.conversation]
            Conversation.objects.filter(pk=plan.conversation.pk).update(
                updated_at=Greatest("updated_at", Value(updated_at))
            )
            continue
        plan.conversation = Conversation(
            owner=owner,
            title=chat.title,
            family=families.get(chat.family),
            persona_id=assets.find_row_id(Persona, chat.persona) or (default_persona_id if chat.cast else None),
            created_at=chat.created_at or chat.lines[0].sent_at or now,
            updated_at=updated_at,
            **chat.settings,
        )
    new_plans = [plan for plan in plans if not plan.previous.is_imported]
    Conversation.objects.bulk_create(plan.conversation for plan in new_plans)
    Member.objects.bulk_create(
        Member(
            conversation=plan.conversation, character_id=pk, muted=pk in assets.resolve_character_ids(plan.chat.muted)
        )
        for plan in new_plans
        for pk in assets.resolve_character_ids(plan.chat.cast)
    )
    for plan in new_plans:
        if lorebook_id := assets.find_row_id(Lorebook, plan.chat.lorebook):
            plan.conversation.lorebooks.add(lorebook_id)


def _map_family_ids(chats: Sequence[ParsedChat], history: ImportHistory) -> dict[int | None, uuid.UUID]:
    """Map each chat's `family` to a random UUID, because `family` is hashed from text that may be deleted."""
    relatives = {
        previous.conversation: chat.family
        for chat in chats
        for previous in history.list_related_imports(chat)
        if previous.conversation
    }
    existing_families = Conversation.objects.filter(pk__in=relatives).values_list("pk", "family")
    new_families = {chat.family: uuid.uuid4() for chat in chats}
    return new_families | {relatives[pk]: family for pk, family in existing_families if family}


def _build_version(
    plan: ChatImportPlan, line: ParsedLine, text: LineVersion, assets: AssetRegistry, pk: int | None, message_id: int
) -> Version:
    owner = assets.owner
    speaker, name = assets.resolve_character(text.speaker) if text.speaker else (None, "")
    # A shared `origin` makes the copies of a line in all branches be recalled once and forgotten together.
    origin = None
    if plan.chat.family and (family := plan.conversation.family):
        origin = mask_uuid(
            uuid.UUID(int=mask_uuid(family, owner).int ^ compute_fingerprint(line.key, text.content)), owner
        )
    return Version(
        pk=pk,
        owner=owner,
        message_id=message_id,
        content=text.content,
        speaker_id=speaker,
        name=text.name or name,
        origin=origin,
    )


def _add_swipes(plan: ChatImportPlan, line: ParsedLine, state: ImportedLineState, assets: AssetRegistry) -> list[int]:
    pk, existing_count = plan.previous.messages[line.key], plan.previous.version_counts[line.key]
    added = Version.objects.bulk_create(
        _build_version(plan, line, text, assets, None, pk) for text in line.texts[existing_count:]
    )
    if state != ImportedLineState.EDITED and (line.selected >= existing_count or plan.chat.path):
        select_imported_version(pk, line.selected)
    return [version.pk for version in added]
