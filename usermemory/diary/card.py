"""Importing and exporting the diary in a card, under `extensions.choral_memories`."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.utils import timezone
from pydantic import TypeAdapter, ValidationError

from characters.models import Character

from .actions import build_entry
from .models import Entry, Size, new_key

# Reads ISO 8601, and seconds or milliseconds since 1970.
_DATETIME_ADAPTER = TypeAdapter(datetime)
CHAT_ONLY_KEY = "this_chat_only"


class DiaryExtension:
    key = "choral_memories"

    def import_value(self, character: Character, value: Any) -> list[str]:
        raw_items = value if isinstance(value, list) else [value]
        items = [{"content": item} if isinstance(item, str) else item for item in raw_items]
        valid_items = [item for item in items if _has_text(item)]
        entries: dict[str, Entry] = {}
        undated_count = 0
        for item in valid_items:
            extra_fields = {name: value for name, value in item.items() if name not in ("content", "outdated")}
            key = str(item["id"]) if isinstance(item.get("id"), str | int) else ""
            if not 0 < len(key) <= 200 or key in entries:
                extra_fields.pop("id", None)
                key = new_key()
            if (date := _parse_date(item.get("created_at"), character.owner.time_zone)) is None:
                undated_count += 1
                extra_fields.pop("created_at", None)
            # A card does not include the entry's chat, so there is no chat in which the entry may be used.
            is_outdated = item.get("outdated") is True or item.get(CHAT_ONLY_KEY) is True
            size, source_chat = str(item.get("size")).lower(), item.get("source_chat")
            entries[key] = build_entry(
                character,
                key=key,
                content=item["content"],
                created_at=date or timezone.now(),
                size=size if size in Size.values else "",
                source_chat=source_chat[:255] if isinstance(source_chat, str) else "",
                outdated=is_outdated,
                as_imported=extra_fields,
            )
        Entry.objects.bulk_create(entries.values(), batch_size=1000)
        counts = [
            ("Diary entries that came with it", len(entries)),
            ("Of those, dated today because their date could not be read", undated_count),
            ("Of those, for one chat only and unused until kept", sum(map(_is_chat_only, entries.values()))),
            ("Diary entries left out because they hold no text", len(items) - len(valid_items)),
        ]
        return [f"{label}: {count}." for label, count in counts if count]

    def export_value(self, character: Character) -> Any:
        entries = character.diary.exclude_end_users(character.owner).select_related("conversation")
        return [_serialize_entry(entry) for entry in entries] or None


def _is_chat_only(entry: Entry) -> bool:
    """Return whether `entry` is hidden from other chats, by its project, its chat or its imported flag."""
    if entry.partition_id:
        return True
    if entry.conversation:
        return entry.conversation.memory != "on"
    return entry.outdated and entry.as_imported.get(CHAT_ONLY_KEY) is True


def _serialize_entry(entry: Entry) -> dict[str, Any]:
    is_chat_only = _is_chat_only(entry)
    optional_fields = {
        "source_chat": entry.source_chat,
        "size": entry.size,
        "outdated": entry.outdated or is_chat_only,  # Release 0.1.0 reads only this flag.
        CHAT_ONLY_KEY: is_chat_only,
    }
    return {
        "id": entry.key,
        "content": entry.content,
        "created_at": entry.created_at.isoformat().replace("+00:00", "Z"),
        **{name: value for name, value in optional_fields.items() if value},
        **{name: value for name, value in entry.as_imported.items() if name != CHAT_ONLY_KEY},
    }


def _has_text(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("content"), str) and bool(item["content"].strip())


def _parse_date(value: Any, time_zone: str) -> datetime | None:
    try:
        date = _DATETIME_ADAPTER.validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        return None
    if not 1 < date.year < 9999:  # Moving it to another zone would overflow.
        return None
    return date if date.tzinfo else date.replace(tzinfo=ZoneInfo(time_zone))
