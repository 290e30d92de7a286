"""Parse a SillyTavern or TavernAI log: JSON Lines with a header, which older group logs omit."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

from memoryproject.core.errors import ApplicationError

from . import values
from .dates import parse_date
from .parsed import LineVersion, ParsedChat, ParsedLine, Speaker, assign_content_keys, strip_extension
from .streams import parse_value
from .values import parse_flag, parse_index, parse_keyword, parse_label, parse_list, parse_mapping, parse_text

PROGRAM = "SillyTavern"
HEADER_KEYS = {"user_name", "character_name", "character_names", "chat_metadata"}
EXTENSION_KEY = "memoryproject"  # The key in `chat_metadata` for this server's own fields.
SPEAKER_ORDERS = {"0": "mention", "1": "all", "2": "hand", "3": "turn"}


@dataclass(frozen=True)
class DirectoryContext:
    """The card or group that a log belongs to, according to its data directory."""

    card: str = ""
    group: Mapping[str, Any] = field(default_factory=dict)


def parse_log(lines: Iterable[str], location: str, zone: tzinfo, directory: DirectoryContext) -> ParsedChat:
    name = strip_extension(location.rpartition("/")[2])
    chat = ParsedChat(PROGRAM, location, parse_label(name, "Its name"))
    header: Mapping[str, Any] = {}
    for number, source in enumerate(lines, 1):
        if not source.strip():
            continue
        with chat.skip_on_error(f"line {number}"):
            row = parse_mapping(parse_value(source.lstrip("\ufeff")), "A line")
            if "mes" in row or "swipes" in row:
                chat.add_line(_parse_line(row, header, chat, zone, f"line {number}"))
            elif row.keys() & HEADER_KEYS and not header and not chat.lines:
                header = row
            else:
                raise ApplicationError('It has no "mes", so it is not a message.', code="not_a_message")
    metadata: Mapping[str, Any] = {}
    with chat.skip_on_error("its header"):
        chat.created_at = chat.parse_date_or_report(header.get("create_date"), zone, "its header")
        header_metadata = parse_mapping(header.get("chat_metadata"), "chat_metadata")
        metadata = header_metadata or _get_group_metadata(directory.group, name)
        _read_settings(chat, metadata, directory.group)
    if not (isinstance(extension := metadata.get(EXTENSION_KEY), dict) and extension.get("assistant") is True):
        _assign_cast(chat, header, directory)
    else:
        _replace_speakers(chat, {})
    # The header cannot identify a chat: upgrades blank its names, and a branch copies its parent's.
    partners = [line.texts[0].name for line in chat.lines if line.role == "assistant"]
    partner = partners[0] if partners else "".join(speaker.name for speaker in chat.cast[:1])
    assign_content_keys(chat, partner, name if metadata.get("main_chat") else "")
    return chat


def _parse_line(
    row: Mapping[str, Any], header: Mapping[str, Any], chat: ParsedChat, zone: tzinfo, label: str
) -> ParsedLine:
    extra, name = parse_mapping(row.get("extra"), "Its extra"), parse_label(row.get("name"), "Its name")
    is_user = name == header.get("user_name") if row.get("is_user") is None else parse_flag(row["is_user"], "is_user")
    hidden = parse_flag(row.get("is_system"), "is_system")
    kind = parse_keyword(extra.get("type"))
    is_notice = kind in ("narrator", "comment") or (hidden and (kind or name in ("System", "SillyTavern System")))
    role = "user" if is_user else "system" if is_notice else "assistant"
    swipes = [parse_text(swipe, "A swipe") for swipe in parse_list(row.get("swipes"), "Its swipes")] or [""]
    selected = parse_index(row.get("swipe_id"), "swipe_id", len(swipes))
    # An edit changes only `mes`. A `swipe_id` past the end denotes a swipe that was still being generated.
    if (current_text := parse_text(row.get("mes"), "Its mes")) and current_text != swipes[selected]:
        if str(row.get("swipe_id")) != str(selected) and any(swipes):
            swipes += [] if current_text in swipes else [current_text]
            selected = swipes.index(current_text)
        swipes[selected] = current_text
    media, files = (parse_list(extra.get(key), f"Its {key}") for key in ("media", "files"))
    chat.left_out[values.IMAGES_CATEGORY] += len(media) or bool(extra.get("image"))
    chat.left_out[values.ATTACHMENTS_CATEGORY] += len(files) or bool(extra.get("file"))
    chat.left_out[values.REASONING_CATEGORY] += bool(extra.get("reasoning"))
    speaker = Speaker(name, _parse_card_name(row.get("original_avatar"))) if role == "assistant" else None
    texts = [LineVersion(swipe, name, speaker) for swipe in swipes]
    sent_at = chat.parse_date_or_report(row.get("send_date"), zone, label)
    line = ParsedLine(role, texts, selected, sent_at, hidden, bool(extra.get("forgotten")))
    with suppress(ApplicationError):
        for first_swipe in parse_list(row.get("swipe_info"), "swipe_info")[:1]:
            line.first_sent_at = parse_date(parse_mapping(first_swipe, "A swipe").get("send_date"), zone)
    return line


def _get_group_metadata(group: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if name == str(group.get("chat_id")):
        return parse_mapping(group.get("chat_metadata"), "chat_metadata")
    return parse_mapping(parse_mapping(group.get("past_metadata"), "past_metadata").get(name), "past_metadata")


def _read_settings(chat: ParsedChat, metadata: Mapping[str, Any], group: Mapping[str, Any]) -> None:
    extension = parse_mapping(metadata.get(EXTENSION_KEY), EXTENSION_KEY)
    chat.settings["memory"] = extension["memory"] if extension.get("memory") in ("off", "chat") else "on"
    chat.title = parse_label(extension.get("title", group.get("name") or chat.title), "Its title")
    chat.settings["order"] = SPEAKER_ORDERS.get(str(group.get("activation_strategy")), SPEAKER_ORDERS["0"])
    chat.settings["note"] = parse_text(metadata.get("note_prompt"), "note_prompt")
    if metadata.get("note_depth") is not None:
        chat.settings["note_depth"] = parse_index(metadata["note_depth"], "note_depth", 10_000)
    variables = parse_mapping(metadata.get("variables"), "Its variables")
    chat.variables = {parse_text(key, "A name"): parse_text(str(value), "A value") for key, value in variables.items()}
    chat.persona = parse_text(metadata.get("persona"), "Its persona")
    chat.lorebook = parse_text(metadata.get("world_info"), "world_info")


def _assign_cast(chat: ParsedChat, header: Mapping[str, Any], directory: DirectoryContext) -> None:
    speakers = list(dict.fromkeys(speaker for line in chat.lines if (speaker := line.texts[0].speaker)))
    cards = {speaker.name: speaker.card for speaker in speakers if speaker.card}
    names = parse_list(header.get("character_names"), "character_names") or [header.get("character_name")]
    names = [name for value in names if (name := parse_label(value, "A character's name")) not in ("", "unused")]
    if directory.card or (len(names) == 1 and len(cards) < 2 and not directory.group):
        # A single-character chat. Lines under other names are former names, or were sent as someone else.
        name = next(iter(names or [speaker.name for speaker in speakers]), "")
        chat.cast = [Speaker(name, directory.card or cards.get(name, ""))]
        _replace_speakers(chat, dict.fromkeys(speakers, chat.cast[0]))
        return
    resolved_speakers = {
        speaker: Speaker(speaker.name, speaker.card or cards.get(speaker.name, "")) for speaker in speakers
    }
    _replace_speakers(chat, resolved_speakers)
    by_card = {speaker.card: speaker for speaker in resolved_speakers.values()}
    members = [_parse_card_name(file) for file in parse_list(directory.group.get("members"), "The group's members")]
    muted = [_parse_card_name(file) for file in parse_list(directory.group.get("disabled_members"), "disabled_members")]
    all_speakers = dict.fromkeys([*(Speaker(name, cards.get(name, "")) for name in names), *resolved_speakers.values()])
    chat.cast = [by_card.get(card, Speaker(card=card)) for card in members if card] or [*all_speakers] or [Speaker()]
    chat.muted = [speaker for speaker in chat.cast if speaker.card and speaker.card in muted]


def _replace_speakers(chat: ParsedChat, speakers: Mapping[Speaker, Speaker]) -> None:
    for line in chat.lines:
        if (original := line.texts[0].speaker) and (speaker := speakers.get(original)) != original:
            line.texts = [replace(text, speaker=speaker) for text in line.texts]


def _parse_card_name(file: Any) -> str:
    return strip_extension(parse_label(file, "A card's file name"))
