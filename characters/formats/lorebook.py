"""Lorebooks in both dialects: a card's `character_book` and SillyTavern's world info."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from django.conf import settings

from memoryproject.core.errors import ApplicationError, TooLargeError

from . import values
from .values import read_boolean, read_count, read_number, read_text

CARD, WORLD = "card", "world"
_ROLES = ["system", "user", "assistant"]


def _read_position(value: Any, label: str) -> int:
    named_position = {"before_char": 0, "after_char": 1}.get(str(value).strip().lower())
    if (position := read_count(value, label) if named_position is None else named_position) > 7:
        raise ApplicationError(
            f"{label} must be before_char, after_char or a number from 0 to 7.", code="invalid_field"
        )
    return position


def _read_logic(value: Any, label: str) -> int:
    if (logic := read_count(value, label)) > 3:
        raise ApplicationError(f"{label} must be a number from 0 to 3.", code="invalid_field")
    return logic


class FieldSpec(NamedTuple):
    reader: Callable[[Any, str], Any]
    default: Any
    world_key: str
    card_keys: tuple[str, ...]  # The first key with a value is used. The prefix "x." denotes the entry's `extensions`.


ENTRY_FIELD_SPECS = {
    "comment": FieldSpec(read_text, "", "comment", ("comment", "name")),
    "enabled": FieldSpec(read_boolean, True, "disable", ("enabled",)),
    "constant": FieldSpec(read_boolean, False, "constant", ("constant",)),
    "selective": FieldSpec(read_boolean, True, "selective", ("selective",)),
    "logic": FieldSpec(_read_logic, 0, "selectiveLogic", ("x.selectiveLogic",)),
    "scan_depth": FieldSpec(read_count, None, "scanDepth", ("x.scan_depth",)),
    "case_sensitive": FieldSpec(read_boolean, None, "caseSensitive", ("x.case_sensitive", "case_sensitive")),
    "whole_words": FieldSpec(read_boolean, None, "matchWholeWords", ("x.match_whole_words",)),
    "position": FieldSpec(_read_position, 0, "position", ("x.position", "position")),
    "depth": FieldSpec(read_count, 4, "depth", ("x.depth",)),
    "role": FieldSpec(values.read_role, "system", "role", ("x.role",)),
    "outlet": FieldSpec(read_text, "", "outletName", ("x.outlet_name",)),
    "order": FieldSpec(read_number, 100, "order", ("insertion_order",)),
    "priority": FieldSpec(read_number, None, "priority", ("priority",)),
    "ignore_budget": FieldSpec(read_boolean, False, "ignoreBudget", ("x.ignore_budget",)),
    "probability": FieldSpec(lambda *args: min(read_number(*args), 100), 100, "probability", ("x.probability",)),
    "use_probability": FieldSpec(read_boolean, True, "useProbability", ("x.useProbability",)),
    "group": FieldSpec(read_text, "", "group", ("x.group",)),
    "group_weight": FieldSpec(read_count, 100, "groupWeight", ("x.group_weight",)),
    "group_override": FieldSpec(read_boolean, False, "groupOverride", ("x.group_override",)),
    "sticky": FieldSpec(read_count, 0, "sticky", ("x.sticky",)),
    "cooldown": FieldSpec(read_count, 0, "cooldown", ("x.cooldown",)),
    "delay": FieldSpec(read_count, 0, "delay", ("x.delay",)),
    "exclude_recursion": FieldSpec(read_boolean, False, "excludeRecursion", ("x.exclude_recursion",)),
    "prevent_recursion": FieldSpec(read_boolean, False, "preventRecursion", ("x.prevent_recursion",)),
    "delay_until_recursion": FieldSpec(read_count, 0, "delayUntilRecursion", ("x.delay_until_recursion",)),
}
_TEXT_KEYS = {
    "keys": ("keys", "key"),
    "secondary_keys": ("secondary_keys", "keysecondary"),
    "content": ("content",) * 2,
}
_BOOK_SETTING_READERS = {"scan_depth": read_count, "token_budget": read_count, "recursive_scanning": read_boolean}
# The keys to read for each field. A dialect's own keys come first, since some sites mix both dialects.
_SOURCE_KEYS = {
    CARD: {name: tuple(dict.fromkeys([*spec.card_keys, spec.world_key])) for name, spec in ENTRY_FIELD_SPECS.items()},
    WORLD: {name: tuple(dict.fromkeys([spec.world_key, *spec.card_keys])) for name, spec in ENTRY_FIELD_SPECS.items()},
}
_DEFAULTS = {WORLD: {name: spec.default for name, spec in ENTRY_FIELD_SPECS.items()}}
_DEFAULTS[CARD] = _DEFAULTS[WORLD] | {"selective": False, "position": 1}


class ParsedBook(NamedTuple):
    fields: dict[str, Any]  # Includes `dialect` and `remainder`.
    entries: list[dict[str, Any]]  # Each includes `remainder`.


def find_book(document: dict[str, Any]) -> dict[str, Any]:
    """Return the lorebook in `document`, which may also be a V3 wrapper or a complete card."""
    data = document["data"] if isinstance(document.get("data"), dict) else document
    book = data.get("character_book") or data
    if not isinstance(book, dict) or "entries" not in book:
        raise ApplicationError('This file is not a lorebook: it has no "entries".', code="not_a_lorebook")
    return book


def read_book(document: Mapping[str, Any]) -> ParsedBook:
    remainder = dict(document)
    container = remainder.pop("entries", None) or []
    raw_entries = container
    if isinstance(container, dict):
        # JavaScript iterates integer keys in numeric order, regardless of their order in the file.
        raw_entries = [
            container[uid] for uid in sorted(container, key=lambda uid: (0, len(uid), uid) if uid.isdecimal() else (1,))
        ]
    values.check_object_list(raw_entries, "A lorebook's entries")
    if len(raw_entries) > settings.MAX_LORE_ENTRIES:
        raise TooLargeError(
            f"This lorebook has more than the limit of {settings.MAX_LORE_ENTRIES:,} entries.",
            code="too_many_lorebook_entries",
        )
    if raw_entries and not any("content" in entry for entry in raw_entries):
        raise ApplicationError(
            'No entry of this lorebook has "content". Export it in SillyTavern\'s format.', code="not_a_lorebook"
        )
    is_world = any("key" in entry and (isinstance(container, dict) or "keys" not in entry) for entry in raw_entries)
    dialect = WORLD if is_world else CARD
    fields: dict[str, Any] = {
        key: read_text(remainder.pop(key, ""), f"The lorebook's {key}") for key in ("name", "description")
    }
    entries = [_read_entry(entry, dialect, f"Lorebook entry {index}:") for index, entry in enumerate(raw_entries, 1)]
    return ParsedBook(fields | _read_book_settings(remainder) | {"dialect": dialect, "remainder": remainder}, entries)


def _read_book_settings(book: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: values.read_optional(reader, book.get(name), f"The lorebook's {name}")
        for name, reader in _BOOK_SETTING_READERS.items()
    }


def _read_entry(entry: Mapping[str, Any], dialect: str, label: str) -> dict[str, Any]:
    remainder, fields = dict(entry), {}
    for name, keys in _TEXT_KEYS.items():
        present_keys = [key for key in (keys if dialect == CARD else reversed(keys)) if key in entry]
        reader = read_text if name == "content" else values.read_comma_list
        fields[name] = reader(entry[present_keys[0]] if present_keys else None, f"{label} {name}")
        remainder |= dict.fromkeys(present_keys)  # `_write_entry` writes the current values here.
    return fields | _read_entry_settings(_flatten_extensions(entry, label), dialect, label) | {"remainder": remainder}


def _flatten_extensions(entry: Mapping[str, Any], label: str = "") -> dict[str, Any]:
    extensions = values.read_object(entry.get("extensions"), f"{label} extensions")
    return {**entry, **{f"x.{key}": value for key, value in extensions.items()}}


def _read_entry_settings(flat_entry: Mapping[str, Any], dialect: str, label: str = "") -> dict[str, Any]:
    fields = dict(_DEFAULTS[dialect])
    for name, keys in _SOURCE_KEYS[dialect].items():
        for key in keys:
            if (value := flat_entry.get(key)) is not None and value != "":
                value = ENTRY_FIELD_SPECS[name].reader(value, f"{label} {key.removeprefix('x.')}")
                fields[name] = not value if key == "disable" else value
                break
    return fields


def write_book(book: ParsedBook, dialect: str) -> dict[str, Any]:
    fields = book.fields
    document = {key: fields[key] for key in ("name", "description") if fields[key]} | fields["remainder"]
    imported_fields = _read_book_settings(document)
    document |= {name: fields[name] for name in _BOOK_SETTING_READERS if fields[name] != imported_fields[name]}
    entries = [_write_entry(entry, fields["dialect"], dialect) for entry in book.entries]
    if dialect == CARD:
        return document | {"extensions": document.get("extensions") or {}, "entries": entries}
    used_uids = {str(entry.get("uid")) for entry in entries}
    unused_uids = (uid for uid in itertools.count() if str(uid) not in used_uids)
    entries_by_uid: dict[str, Any] = {}
    for entry in entries:
        if entry.get("uid") is None or str(entry["uid"]) in entries_by_uid:
            entry["uid"] = next(unused_uids)
        entries_by_uid[str(entry["uid"])] = entry
    if isinstance(document.get("originalData"), dict):
        uids = [entry["uid"] for entry in entries]
        with suppress(ApplicationError):
            document["originalData"] = _update_original_data(document["originalData"], book.entries, uids)
    return document | {"entries": entries_by_uid}


def _update_original_data(original_data: dict[str, Any], entries: list[dict[str, Any]], uids: list[Any]) -> Any:
    """Apply the current `entries` to `original_data`, the card's lorebook that a world was extracted from.

    SillyTavern embeds that copy, not the world's entries, when it exports a card.
    """
    remainder_by_uid = {
        str(entry["remainder"].get("uid", entry["remainder"].get("id", index))): entry["remainder"]
        for index, entry in enumerate(read_book(original_data).entries)
    }
    card_entries = []
    for fields, uid in zip(entries, uids, strict=True):
        if fields["remainder"] and str(uid) in remainder_by_uid:
            card_entries.append(_write_entry(fields | {"remainder": remainder_by_uid[str(uid)]}, CARD, CARD))
        else:
            card_entries.append(_write_entry(fields | {"remainder": {"id": uid}}, WORLD, CARD))
    return original_data | {"entries": card_entries}


def _write_entry(fields: Mapping[str, Any], source_dialect: str, dialect: str) -> dict[str, Any]:
    """Serialize an entry as `dialect`. Unedited values keep their imported key and representation."""
    entry = dict(fields["remainder"])
    flat_entry, is_round_trip = _flatten_extensions(entry), bool(entry) and source_dialect == dialect
    imported_fields = _read_entry_settings(flat_entry, source_dialect)
    for name, keys in _TEXT_KEYS.items():
        entry |= {key: fields[name] for key in keys if key in entry}
        if fields[name] or name != "secondary_keys" or dialect == WORLD:
            entry[keys[1] if dialect == WORLD else keys[0]] = fields[name]
    extensions = dict(entry.get("extensions") or {})
    for name, source_keys in _SOURCE_KEYS[dialect].items():
        is_edited = fields[name] != imported_fields[name]
        lacks_required_key = source_keys[0] not in flat_entry and name in ("enabled", "order")
        needs_primary_key = is_edited or lacks_required_key or not is_round_trip
        for key in source_keys:
            if (key == source_keys[0] and needs_primary_key) or (is_edited and flat_entry.get(key) is not None):
                target = extensions if key.startswith("x.") else entry
                target[key.removeprefix("x.")] = _serialize_value(name, key, fields[name], dialect)
    if dialect == CARD:
        entry.setdefault("use_regex", False)
        if not is_round_trip:
            entry["position"] = _serialize_value("position", "position", fields["position"], CARD)
    if entry.get("priority", 0) is None and "priority" not in flat_entry:
        del entry["priority"]
    return entry | ({"extensions": extensions} if extensions or dialect == CARD else {})


def _serialize_value(name: str, key: str, value: Any, dialect: str) -> Any:
    if key == "disable":
        return not value
    if key == "position" and dialect == CARD:
        return "after_char" if value else "before_char"
    if name == "role":
        return _ROLES.index(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
