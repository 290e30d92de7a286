"""Loads a conversation's messages as they appear in one speaker's prompt."""

from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from characters.models import Character
from characters.prompting import expand_name_macros
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens

from ..models import Message
from .chat_context import ChatContext
from .window import HistoryMessage

BATCH_SIZE = 400
# The tokens that a provider spends on the markup around a message.
MESSAGE_OVERHEAD_TOKENS = 4
_FIELDS = ["position", "current", "role", "current__name", "current__content", "current__speaker"]


def _filter_nonblank_messages(history: QuerySet[Message]) -> QuerySet[Message]:
    return history.exclude(current__content="").order_by("-position")


def get_previous_generation(history: QuerySet[Message], speaker: Character | None) -> dict[str, Any]:
    """Return the `Version.generation` of the last reply by `speaker` in `history`."""
    replies = _filter_nonblank_messages(history).filter(role=Message.Role.ASSISTANT, current__speaker=speaker)
    return replies.values_list("current__generation", flat=True).first() or {}


def load_newest_first(
    chat_context: ChatContext, speaker: Character | None, history: QuerySet[Message]
) -> Iterator[HistoryMessage]:
    """Yield the messages. Only those by `speaker` have the assistant role; in a group, the others get a name label."""
    prompt_context, is_group = chat_context.build_prompt_context(speaker), len(chat_context.members) > 1
    nicknames = {member.pk: member.prompt_name for member in chat_context.members if member.nickname}
    while rows := list(_filter_nonblank_messages(history).values_list(*_FIELDS)[:BATCH_SIZE]):
        for position, version_id, role, name, content, speaker_id in rows:
            # Edits and imported greetings can still contain name macros.
            content = expand_name_macros(prompt_context, content) if speaker else content
            is_other_speaker = role == Message.Role.ASSISTANT and speaker is not None and speaker_id != speaker.pk
            needs_label = name and (is_other_speaker or (is_group and role == Message.Role.USER))
            text = f"{nicknames.get(speaker_id, name)}: {content}" if needs_label else content
            prompt_role = Message.Role.USER.value if is_other_speaker else role
            yield HistoryMessage(position, version_id, prompt_role, name, content, text, estimate_message_tokens(text))
        if len(rows) < BATCH_SIZE:
            return
        history = history.filter(position__lt=rows[-1][0])


def truncate_middle(message: HistoryMessage, max_tokens: int) -> HistoryMessage:
    """Shorten `message` to `max_tokens`, keeping its start and end, where the question usually is."""
    half_tokens = max_tokens // 2 - 3 * MESSAGE_OVERHEAD_TOKENS
    text = f"{clip_to_tokens(message.text, half_tokens)}\n[…]\n{clip_to_last_tokens(message.text, half_tokens)}"
    return message._replace(text=text, tokens=estimate_message_tokens(text))


def clip_to_last_tokens(text: str, max_tokens: int) -> str:
    return clip_to_tokens(text[::-1], max_tokens)[::-1]


def estimate_message_tokens(text: str) -> int:
    return estimate_tokens(text) + MESSAGE_OVERHEAD_TOKENS
