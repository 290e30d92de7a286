"""Converting between profile items and the JSON document of /api/memory."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from memoryproject.accounts.models import User

from .models import Item, Profile
from .rendering import count_item_tokens, render_items

Kind = Item.Kind
KIND_BY_FIELD: dict[str, str] = {
    "memory_content": Kind.TEXT,
    "user_name": Kind.NAME,
    "user_role": Kind.ROLE,
    "preferences": Kind.PREFERENCE,
    "patterns": Kind.PATTERN,
    "context": Kind.CONTEXT,
    "interests": Kind.INTEREST,
}


def serialize_profile(owner: User, items: Sequence[Item]) -> dict[str, Any]:
    profile = Profile.objects.for_user(owner).first() or Profile()
    by_kind = {kind: [item for item in items if item.kind == kind] for kind in Kind}
    return {
        "memory_content": render_memory_content(items),
        "user_name": next((item.value for item in by_kind[Kind.NAME]), None),
        "user_role": next((item.value for item in by_kind[Kind.ROLE]), None),
        "preferences": {item.key: item.value if item.data is None else item.data for item in by_kind[Kind.PREFERENCE]},
        "interests": [item.value for item in by_kind[Kind.INTEREST]],
        "patterns": [{"type": item.key, "description": item.value} for item in by_kind[Kind.PATTERN]],
        "context": [
            {"key": item.key, "value": item.value} | ({"expires_at": item.expires_at} if item.expires_at else {})
            for item in by_kind[Kind.CONTEXT]
        ],
        "token_count": count_item_tokens(items),
        "total_updates": profile.total_updates,
        "last_analysis_at": profile.last_analysis_at,
        "formatted": render_items(items),
    }


def render_memory_content(items: Sequence[Item]) -> str:
    """Return the free text followed by the items learned after it, or all `items` if there is no free text."""
    text = next((item for item in items if item.kind == Kind.TEXT), None)
    if text is None:
        return render_items(items)
    return render_items([text, *(item for item in items if not item.written and item.updated_at > text.updated_at)])


def parse_document(document: Mapping[str, Any]) -> dict[str, list[Item]]:
    """Return unsaved items for each kind in `document`. An empty value gives an empty list."""
    return {
        kind: [Item(kind=kind, written=True, **fields) for fields in _parse_field(kind, document[name])]
        for name, kind in KIND_BY_FIELD.items()
        if name in document
    }


def _parse_field(kind: str, field_value: Any) -> list[dict[str, Any]]:
    if not field_value:
        return []
    match kind:
        case Kind.PREFERENCE:
            return [_parse_preference(key, value) for key, value in field_value.items() if value not in (None, "")]
        case Kind.PATTERN:
            return [{"key": entry.get("type", ""), "value": entry["description"]} for entry in field_value]
        case Kind.CONTEXT:
            return [dict(entry) for entry in field_value]
        case Kind.INTEREST:
            return [{"value": entry} for entry in field_value]
    return [{"value": field_value}] if field_value.strip() else []


def _parse_preference(key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"key": key, "value": value}
    return {"key": key, "value": json.dumps(value, ensure_ascii=False), "data": value}
