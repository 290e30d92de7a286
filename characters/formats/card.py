"""Converts between card JSON of any version and character fields, keeping unknown keys in a remainder."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from memoryproject.core.errors import ApplicationError

from . import values

FIELD_READERS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(["name", "nickname", "description", "personality", "scenario", "first_mes"], values.read_text),
    **dict.fromkeys(["mes_example", "system_prompt", "post_history_instructions"], values.read_text),
    **dict.fromkeys(["creator_notes", "creator", "character_version"], values.read_text),
    **dict.fromkeys(["alternate_greetings", "group_only_greetings"], values.read_text_list),
    "tags": values.read_comma_list,
}
BOOK_KEY = "character_book"
# Maps each top-level key that V1 and other flat cards use to its field name.
_FIELD_BY_FLAT_KEY = {name: name for name in [*FIELD_READERS, BOOK_KEY]} | {
    "creatorcomment": "creator_notes",
    "char_name": "name",
    "char_persona": "description",
    "char_greeting": "first_mes",
    "world_scenario": "scenario",
    "example_dialogue": "mes_example",
}
_FILE_TYPE_BY_KEY = {"entries": "a lorebook", "prompts": "a preset", "temperature": "a preset", "messages": "a chat"}


class Card(NamedTuple):
    fields: dict[str, Any]
    book: dict[str, Any] | None
    remainder: dict[str, Any]


def read_card(document: Mapping[str, Any]) -> Card:
    top_level = dict(document)
    data = dict(values.read_object(top_level.pop("data", None), "The card's data"))
    _reject_other_file_types(data or top_level)
    if "extensions" not in data and "extensions" in top_level:
        data["extensions"] = top_level.pop("extensions")
    raw_values = {name: data.pop(name, None) for name in [*FIELD_READERS, BOOK_KEY]}
    for key, name in _FIELD_BY_FLAT_KEY.items():
        if key in top_level:
            raw_values[name] = top_level[key] if raw_values[name] is None else raw_values[name]
            top_level[key] = None  # `write_card` writes the current value here.
    fields = {name: reader(raw_values[name], f"The card's {name}") for name, reader in FIELD_READERS.items()}
    if not fields["name"].strip():
        raise ApplicationError('This file is not a character card, or the card has no "name".', code="not_a_card")
    extensions = data["extensions"] = dict(values.read_object(data.get("extensions"), "The card's extensions"))
    fields |= _read_extensions(extensions, top_level)
    if fields["depth_prompt"] and isinstance(extensions["depth_prompt"], dict):
        extensions["depth_prompt"] = extensions["depth_prompt"] | {"prompt": ""}
    book = values.read_object(raw_values[BOOK_KEY], f"The card's {BOOK_KEY}") or None
    return Card(fields, book, top_level | {"data": data})


def _reject_other_file_types(data: Mapping[str, Any]) -> None:
    if not data.keys() & {"first_mes", "personality", "char_persona"}:
        for key, file_type in _FILE_TYPE_BY_KEY.items():
            if key in data:
                raise ApplicationError(
                    f"This file looks like {file_type}, not a character card. Import it on its own page.",
                    code="not_a_card",
                )


def _read_extensions(extensions: Mapping[str, Any], top_level: Mapping[str, Any]) -> dict[str, Any]:
    prompt = extensions.get("depth_prompt")
    prompt = {"prompt": prompt} if isinstance(prompt, str) else values.read_object(prompt, "The card's depth_prompt")
    depth, talkativeness = prompt.get("depth"), extensions.get("talkativeness", top_level.get("talkativeness"))
    talkativeness = values.read_optional(values.read_number, talkativeness, "The card's talkativeness", 0.5)
    return {
        "depth_prompt": values.read_text(prompt.get("prompt"), "The card's depth_prompt.prompt"),
        "depth_prompt_depth": values.read_optional(values.read_count, depth, "The card's depth_prompt.depth", 4),
        "depth_prompt_role": values.read_role(prompt.get("role") or 0, "The card's depth_prompt.role"),
        "talkativeness": min(max(talkativeness, 0.0), 1.0),
    }


def write_card(card: Card) -> dict[str, Any]:
    """Return `card` as a V3 document. Unedited values keep the representation that they were imported with."""
    top_level, fields = dict(card.remainder), card.fields
    data = {name: fields[name] for name in FIELD_READERS if name != "nickname" or fields[name]}
    data |= top_level.pop("data", {})
    extensions = data["extensions"] = dict(data.get("extensions", {}))
    imported_fields = _read_extensions(extensions, top_level)
    for key, name in [("prompt", "depth_prompt"), ("depth", "depth_prompt_depth"), ("role", "depth_prompt_role")]:
        if fields[name] != imported_fields[name]:
            prompt = extensions.get("depth_prompt")
            prompt = prompt if prompt and isinstance(prompt, dict) else {"prompt": fields["depth_prompt"], "depth": 4}
            extensions["depth_prompt"] = prompt | {key: fields[name]}
    if fields["talkativeness"] != imported_fields["talkativeness"]:
        extensions["talkativeness"] = str(fields["talkativeness"])
        if "talkativeness" in top_level:
            top_level["talkativeness"] = extensions["talkativeness"]
    if card.book is not None:
        data[BOOK_KEY] = card.book
    top_level |= {key: data.get(name) for key, name in _FIELD_BY_FLAT_KEY.items() if key in top_level}
    if top_level.get("spec") != "chara_card_v3":
        top_level.pop("spec_version", None)
    return {"spec": "", "spec_version": "3.0"} | top_level | {"spec": "chara_card_v3", "data": data}
