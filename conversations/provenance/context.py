"""The text that a reply's author had besides the removed text. Its words are no evidence of disclosure."""

from bisect import bisect_left
from collections.abc import Collection
from functools import cache
from operator import itemgetter

from characters.models import Character
from memoryproject.search.disclosure import ReplyContext

from ..models import Message

MAX_USER_MESSAGE_COUNT = 20
MAX_EARLIER_MESSAGE_COUNT = 30


class ContextLoader:
    """Reads each chat's messages at most once."""

    def __init__(self) -> None:
        self._load_user_messages = cache(_load_user_messages)
        self._load_earlier_texts = cache(_load_earlier_texts)
        self._load_cast_texts = cache(_load_cast_texts)

    def load_context(
        self,
        conversation_id: int,
        position: int,
        witnesses: Collection[int],
        source_position: int | None = None,
        excluded_message_ids: Collection[int] = (),
    ) -> ReplyContext:
        """Return the context of the reply at `position`.

        Other replies count only before `source_position`, where the removed text entered this chat, because a later
        one may itself repeat that text.
        """
        user_messages = self._load_user_messages(conversation_id)
        end = bisect_left(user_messages, position, key=itemgetter(0))
        start = max(end - MAX_USER_MESSAGE_COUNT, 0)
        recent = [row for row in user_messages[start:end] if row[1] not in excluded_message_ids]
        names = {name for _, _, name, _ in recent}
        is_answer = bool(recent) and position - recent[-1][0] <= max(len(witnesses), 1)
        question = recent.pop()[3] if is_answer else ""
        background = [*names, *(content for *_, content in recent), *self._load_cast_texts(tuple(witnesses))]
        if source_position is not None:
            background += self._load_earlier_texts(conversation_id, source_position)
        return ReplyContext(question, tuple(filter(None, background)))


def _load_user_messages(conversation_id: int) -> list[tuple[int, int, str, str]]:
    messages = Message.objects.filter_rememberable().filter(conversation=conversation_id, role=Message.Role.USER)
    return list(messages.order_by("position").values_list("position", "pk", "current__name", "current__content"))


def _load_earlier_texts(conversation_id: int, before: int) -> list[str]:
    messages = Message.objects.filter_rememberable().filter(conversation=conversation_id, position__lt=before)
    return list(messages.order_by("-position").values_list("current__content", flat=True)[:MAX_EARLIER_MESSAGE_COUNT])


def _load_cast_texts(character_ids: tuple[int, ...]) -> list[str]:
    cards = Character.objects.filter(pk__in=character_ids).values_list("name", "nickname", "description", "scenario")
    return [text for card in cards for text in card]
