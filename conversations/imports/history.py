"""Look up what earlier imports stored for a chat, and what the user has since edited, forgotten or deleted."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from django.db.models import BooleanField, Count, ExpressionWrapper, Q

from ..models import EXCLUDED_FROM_MEMORY, Message
from .formats.parsed import ParsedChat, ParsedLine
from .models import ImportedChatRecord


class ImportedLineState(Enum):
    UNCHANGED = auto()
    FORGOTTEN = auto()
    EDITED = auto()
    DELETED = auto()


@dataclass
class PreviousImport:
    """The merged import records of one chat."""

    chat: int = field(default_factory=lambda: secrets.randbits(53))
    is_imported: bool = False  # False if every import of it was undone.
    conversation: int | None = None
    import_ids: set[int | None] = field(default_factory=set)
    messages: dict[int, int] = field(default_factory=dict)  # This and the next three are keyed by line key.
    version_counts: dict[int, int] = field(default_factory=dict)
    selected_indexes: dict[int, list[int]] = field(default_factory=dict)  # The version that each import selected.
    states_at_undo: dict[int, ImportedLineState] = field(default_factory=dict)

    def add_record(self, record: ImportedChatRecord) -> None:
        self.states_at_undo |= dict.fromkeys(record.forgotten, ImportedLineState.FORGOTTEN)
        self.states_at_undo |= dict.fromkeys(record.edited, ImportedLineState.EDITED)
        if record.job_id:
            self.is_imported, self.conversation = True, record.conversation_id
            self.import_ids.add(record.job_id)
            self.messages |= {line_key: pk for line_key, pk in zip(record.lines, record.messages, strict=False) if pk}
            self.version_counts |= zip(record.lines, record.version_counts, strict=False)
            for line_key, selected_index in zip(record.lines, record.selected_indexes, strict=False):
                self.selected_indexes.setdefault(line_key, []).append(selected_index)

    def contains_line(self, line: ParsedLine) -> bool:
        return line.key in self.version_counts or line.fallback_key in self.version_counts

    def has_different_selection(self, line: ParsedLine) -> bool:
        return self.selected_indexes.get(line.key, [line.selected])[-1] != line.selected

    def is_up_to_date(self, line: ParsedLine) -> bool:
        """Return whether an earlier import had `line` with this version selected, or with more versions."""
        was_selected = line.selected in self.selected_indexes.get(line.key, [line.selected])
        return line.key in self.version_counts and (was_selected or len(line.texts) < self.version_counts[line.key])

    def get_line_states(self, owner_id: int, fallback_keys: Mapping[int, int]) -> dict[int, ImportedLineState]:
        """Return the state of each imported line in `fallback_keys`, which maps line keys to a fallback key or 0."""
        message_ids, states = {}, {}
        for line_key, fallback_key in fallback_keys.items():
            if pk := self.messages.get(line_key) or self.messages.get(fallback_key):
                message_ids[line_key] = pk
            if state := self.states_at_undo.get(fallback_key or line_key):
                states[line_key] = state
        if not message_ids:
            return states
        rows = Message.objects.filter(owner=owner_id, pk__in=message_ids.values())
        state_rows = rows.values_list("pk", ExpressionWrapper(EXCLUDED_FROM_MEMORY, BooleanField()))
        message_states = {pk: values for pk, *values in state_rows.annotate(Count("versions"))}
        for line_key, pk in message_ids.items():
            forgotten, version_count = message_states.get(pk, (False, 0))
            has_new_version = version_count > self.version_counts.get(line_key, 1)
            if not version_count:
                states[line_key] = ImportedLineState.DELETED
            elif has_new_version or states.get(line_key) == ImportedLineState.EDITED:
                states[line_key] = ImportedLineState.EDITED
            else:
                states[line_key] = ImportedLineState.FORGOTTEN if forgotten else ImportedLineState.UNCHANGED
        return states


def map_fallback_keys(lines: Iterable[ParsedLine]) -> dict[int, int]:
    return {line.key: line.fallback_key for line in lines}


def group_records(records: Iterable[ImportedChatRecord]) -> dict[int, PreviousImport]:
    previous_imports: dict[int, PreviousImport] = {}
    for record in records:
        previous_imports.setdefault(record.chat, PreviousImport(record.chat)).add_record(record)
    return previous_imports


class ImportHistory:
    def __init__(self, owner_id: int, chats: Sequence[ParsedChat]) -> None:
        keys = [key for chat in chats for key in _list_chat_keys(chat)]
        families = [family for chat in chats for family in _list_families(chat)]
        # Filter by owner in Python: with an owner condition, Postgres scans their rows instead of the GIN index.
        matches = ImportedChatRecord.objects.filter(keys__overlap=keys).values_list("owner", "chat")
        chat_ids = [chat_id for owner, chat_id in matches if owner == owner_id]
        records = list(ImportedChatRecord.objects.filter(Q(chat__in=chat_ids) | Q(family__in=families), owner=owner_id))
        previous_imports = group_records(records)
        self._by_key: dict[int, dict[int, PreviousImport]] = defaultdict(dict)
        self._by_family: dict[int | None, dict[int, PreviousImport]] = defaultdict(dict)
        for record in records:
            for key in record.keys:
                self._by_key[key][record.chat] = previous_imports[record.chat]
            self._by_family[record.family][record.chat] = previous_imports[record.chat]

    def list_previous_imports(self, chat: ParsedChat) -> list[PreviousImport]:
        """Return the earlier imports of `chat`, best match first. A tree has one for each imported branch."""
        matches = [previous for key in _list_chat_keys(chat) for previous in self._by_key[key].values()]
        return [previous for previous in matches if previous.is_imported]

    def list_related_imports(self, chat: ParsedChat) -> list[PreviousImport]:
        """Return the imports of `chat` and of its branches, including the tombstones of undone ones."""
        groups = [self._by_key[key] for key in _list_chat_keys(chat)]
        groups += [self._by_family[family] for family in _list_families(chat)]
        return [*{chat_id: previous for group in groups for chat_id, previous in group.items()}.values()]


def _list_chat_keys(chat: ParsedChat) -> list[int]:
    return chat.keys + chat.key_metadata.fallback_chat_keys


def _list_families(chat: ParsedChat) -> list[int]:
    return [family for family in (chat.family, chat.key_metadata.fallback_family) if family]
