"""Estimating the input size of diary entries, so that the page can ask for confirmation of a large one."""

from decimal import Decimal
from typing import NamedTuple

from django.db.models import Count, Sum
from django.db.models.functions import Length

from conversations.models import Conversation
from conversations.prompt.chat_context import ChatContext

from . import actions

CHARACTERS_PER_TOKEN = 3
MIN_TOKENS_TO_CONFIRM = 100_000


class Estimate(NamedTuple):
    messages: int  # The largest message count of any one member.
    tokens: int
    cost: Decimal


def estimate_large_input(conversation: Conversation, whole: bool) -> Estimate | None:
    """Return the estimated input of one entry for each member, or None if it is below `MIN_TOKENS_TO_CONFIRM`."""
    chat_context = ChatContext.load(conversation)
    sizes = [
        actions.select_source_messages(member, conversation, whole).aggregate(
            messages=Count("pk"), characters=Sum(Length("current__content"), default=0)
        )
        for member in chat_context.members
    ]
    tokens = sum(size["characters"] for size in sizes) // CHARACTERS_PER_TOKEN
    if tokens < MIN_TOKENS_TO_CONFIRM:
        return None
    max_messages = max(size["messages"] for size in sizes)
    return Estimate(max_messages, round(tokens, -4), chat_context.model.compute_cost(tokens, 0))
