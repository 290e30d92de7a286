"""Parse a ZIP that contains an export, or a SillyTavern or choral data directory at any depth."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import PurePosixPath
from typing import Any

from memoryproject.accounts.archives import Archive
from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import load_json

from .detect import NoChatsError, parse_chats
from .parsed import ParsedChat, SkippedItem, compute_fingerprint, strip_extension
from .tavern import PROGRAM, DirectoryContext
from .values import parse_list, parse_mapping, parse_text

# In import order: cards name their lorebooks, and the settings refer to all other assets.
ASSET_KINDS = ["card", "lorebook", "preset", "settings"]
_DIRECTORY_KINDS = {"characters": "card", "worlds": "lorebook", "openai settings": "preset", "groups": "group"}
_DIRECTORY_KINDS |= {"lorebooks": "lorebook", "presets": "preset", "textgen settings": "text preset"}
# Matches secrets.json and its copies, such as "secrets (1).json" and "secrets.json.bak".
_SECRETS_FILE_NAME = re.compile(r"secrets(_.*|[ -]+copy[ ()\d]*| ?\(\d+\)|\.\w+)?\.json(\.\w+|~)?")
IMAGE_EXTENSIONS = {".png", ".jpg", ".jpeg", ".webp", ".gif"}
# ZIP-based document formats, which ChatGPT exports contain as attachments.
_DOCUMENT_EXTENSIONS = {".docx", ".xlsx", ".pptx", ".odt", ".ods", ".epub", ".charx"}
_EXTENSIONS_BY_KIND = {"card": {".png", ".json", ".charx"}}


@dataclass(frozen=True)
class Asset:
    kind: str
    path: PurePosixPath
    sibling_cards: frozenset[str] = frozenset()  # The file stems of all cards in the archive.


@dataclass(frozen=True)
class IgnoredFile:
    category: str


class UnreadableMember(SkippedItem):
    """An archive member that could not be read completely."""


def classify_path(path: PurePosixPath) -> str:
    directories, name = [part.lower() for part in path.parts[:-1]], path.name.lower()
    kind = _DIRECTORY_KINDS.get(directories[-1]) if directories else None
    if kind and path.suffix.lower() in _EXTENSIONS_BY_KIND.get(kind, {".json"}):
        return kind
    if _SECRETS_FILE_NAME.fullmatch(name):
        return "secrets"
    if directories[-1:] == ["backups"] and name.startswith(("chat_", "settings_")):
        return "backup"
    return "settings" if name == "settings.json" else "other"


def parse_archive(
    archive: Archive, zone: tzinfo, redacted_members: Mapping[str, str]
) -> Iterator[ParsedChat | SkippedItem | Asset | IgnoredFile]:
    """Yield the assets, then the chats. `redacted_members` maps each overwritten member's offset to its kind."""
    kinds = {
        path: redacted_members.get(str(archive.members[path].header_offset)) or classify_path(path)
        for path in sorted(archive.members)
    }
    groups: dict[str, Mapping[str, Any]] = {}
    for path, kind in kinds.items():
        try:
            if kind == "group":
                group = parse_mapping(load_json(archive.read(path), "This group"), "A group")
                groups |= dict.fromkeys(map(str, parse_list(group.get("chats"), "Its chats")), group)
            elif kind == "settings":
                # SillyTavern ships dozens of text presets, so import only the active one.
                preset_name = _get_active_text_preset(load_json(archive.read(path), "This file"))
                if (preset := path.parent / "TextGen Settings" / f"{preset_name}.json") in kinds:
                    kinds[preset] = "preset"
        except ApplicationError as error:
            yield SkippedItem(str(path), str(error))
    cards = frozenset(path.stem for path, kind in kinds.items() if kind == "card")
    for asset_kind in ASSET_KINDS:
        yield from (Asset(kind, path, cards) for path, kind in kinds.items() if kind == asset_kind)
    key_counts: Counter[int] = Counter()
    for path, kind in kinds.items():
        if kind == "other":
            for step in _parse_member(archive, path, zone, groups):
                if isinstance(step, ParsedChat) and step.program == PROGRAM:
                    _disambiguate_keys(step, path, key_counts)
                yield replace(step, card=path.parent.name) if isinstance(step, SkippedItem) else step
        elif kind == "archive" and path.suffix.lower() not in _DOCUMENT_EXTENSIONS:
            yield UnreadableMember(
                str(path), "It is an archive inside the ZIP. Take it out, and import it as a ZIP by itself."
            )
        elif kind not in [*ASSET_KINDS, "group"]:
            yield IgnoredFile("Files of API keys" if kind == "secrets" else "Files that hold no chats")


def _disambiguate_keys(chat: ParsedChat, path: PurePosixPath, key_counts: Counter[int]) -> None:
    """Give logs in one archive distinct keys, even if they have the same opening lines or start time."""
    if any(key in key_counts for key in chat.keys):
        chat.keys = [compute_fingerprint(key, path.name) for key in chat.keys]
    fallback_keys = chat.key_metadata.fallback_chat_keys
    unique_keys = [compute_fingerprint(key, key_counts[key]) if key_counts[key] else key for key in fallback_keys]
    chat.key_metadata = replace(chat.key_metadata, fallback_chat_keys=unique_keys)
    key_counts.update(chat.keys + fallback_keys)


def _parse_member(
    archive: Archive, path: PurePosixPath, zone: tzinfo, groups: Mapping[str, Mapping[str, Any]]
) -> Iterator[ParsedChat | SkippedItem | IgnoredFile]:
    if path.parent.parent.name.lower() == "chats":
        directory = DirectoryContext(card=path.parent.name)
    else:
        directory = DirectoryContext(group=groups.get(strip_extension(path.name), {}))
    try:
        with archive.open(path) as file:
            yield from parse_chats(file, str(path), zone, directory)
    except NoChatsError as error:
        if path.suffix.lower() == ".jsonl":
            yield UnreadableMember(str(path), str(error))
        else:
            is_image = path.suffix.lower() in IMAGE_EXTENSIONS
            yield IgnoredFile("Image files" if is_image else "Files that hold no chats")
    except ApplicationError as error:
        yield UnreadableMember(str(path), str(error))


def _get_active_text_preset(document: Any) -> str:
    settings = parse_mapping(document, "The settings")
    if settings.get("main_api") != "textgenerationwebui":
        return ""
    api_settings = parse_mapping(settings.get("textgenerationwebui_settings"), "Its settings")
    return parse_text(api_settings.get("preset"), "preset")
