"""Lists chats by their digests."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any, Literal
from zoneinfo import ZoneInfo

from django.db.models import F, Max, Min, Q, Window
from django.db.models.functions import RowNumber

from memoryproject.search.text.secrets import Redactor
from memoryproject.search.text.terms import extract_words

from .entries import DEFAULT_TOKENS, DigestEntry, load_entries
from .models import Digest, DigestQuerySet

type Order = Literal["newest", "oldest"]

MAX_ENTRIES_PER_CHAT = 3
MAX_QUERY_WORDS = 8
MAX_QUERY_CHARACTERS = 400
MAX_MATCHED_DIGESTS = 500
# A chat whose title and digests match less than this share of the best chat's word weight is dropped.
MIN_RELATIVE_SCORE = 0.5
RANK_OFFSET = 3


@dataclass(frozen=True)
class ConversationListing:
    conversation_id: int
    started_at: datetime
    ended_at: datetime
    entries: Sequence[DigestEntry]  # Oldest first, and never empty.

    def format_title(self, redactor: Redactor) -> str:
        return self.entries[-1].format_title(redactor)

    def format_text(self, redactor: Redactor, time_zone: str, max_tokens: int = DEFAULT_TOKENS) -> str:
        """Return an unescaped, dated line of about `max_tokens` for each entry."""
        zone = ZoneInfo(time_zone)
        return "\n".join(
            f"{entry.digest.started_at.astimezone(zone).date()}: {entry.format_text(redactor, max_tokens)}"
            for entry in self.entries
        )


def list_conversations(
    digests: DigestQuerySet, order: Order, limit: int, turn_condition: Q | None = None
) -> list[ConversationListing]:
    """Return the `limit` newest or oldest chats of `digests`, each with its newest or oldest entries."""
    is_newest = order == "newest"
    chats = digests.values_list("conversation").annotate(start=Min("started_at"), end=Max("ended_at"))
    rows = list(chats.order_by(*(["-end", "-conversation"] if is_newest else ["start", "conversation"]))[:limit])
    index = Window(RowNumber(), "conversation", "-last_position" if is_newest else "last_position")
    chat_digests: Any = digests.filter(conversation__in=[chat_id for chat_id, *_ in rows])
    digest_ids = chat_digests.annotate(index=index).filter(index__lte=MAX_ENTRIES_PER_CHAT).values_list("pk", flat=True)
    entries = defaultdict(list)
    for entry in load_entries(Digest.objects.filter(pk__in=list(digest_ids)).order_by("last_position"), turn_condition):
        entries[entry.digest.conversation_id].append(entry)
    return [ConversationListing(pk, start, end, entries[pk]) for pk, start, end in rows if entries[pk]]


def rank_conversations(digests: DigestQuerySet, query: str, hit_chat_ids: Sequence[int]) -> list[int]:
    """Return the ids of the chats about `query`, best first. `hit_chat_ids` is the ranking by their messages."""
    visible_ids = set(digests.filter(conversation__in=hit_chat_ids).values_list("conversation", flat=True))
    message_ranking = [pk for pk in dict.fromkeys(hit_chat_ids) if pk in visible_ids]
    scores: dict[int, float] = defaultdict(float)
    for ranking in (_rank_by_words(digests, query), message_ranking):
        for rank, chat_id in enumerate(ranking):
            scores[chat_id] += 1 / (RANK_OFFSET + rank)
    return sorted(scores, key=lambda chat_id: -scores[chat_id])


def _rank_by_words(digests: DigestQuerySet, query: str) -> list[int]:
    """Rank chats by the rarity of the words of `query` that their titles and digests contain. Ties are newest first."""
    words = extract_words(query[-MAX_QUERY_CHARACTERS:])[-MAX_QUERY_WORDS:]
    # The stemmer replaces a final y with i, and the stem must be a prefix of its word.
    stems = [word[0].removesuffix("i") for word in words if len(word[0].encode()) > 2]
    if not stems:
        return []
    conditions = (Q(text__icontains=stem) | Q(title__icontains=stem, hides_title=False) for stem in stems)
    titled_digests: Any = digests.annotate(title=F("conversation__title"))
    matches = titled_digests.filter(reduce(or_, conditions)).order_by("-started_at")
    stems_by_chat: dict[int, set[str]] = defaultdict(set)
    rows = matches.values_list("conversation", "title", "hides_title", "text")[:MAX_MATCHED_DIGESTS]
    for chat_id, title, hides_title, text in rows:
        searched_text = (text if hides_title else f"{title} {text}").casefold()
        stems_by_chat[chat_id] |= {stem for stem in stems if stem in searched_text}
    chat_counts = Counter(stem for chat_stems in stems_by_chat.values() for stem in chat_stems)
    scores = {pk: sum(chat_counts[stem] ** -0.5 for stem in chat_stems) for pk, chat_stems in stems_by_chat.items()}
    min_score = MIN_RELATIVE_SCORE * max(scores.values(), default=0)
    return sorted((pk for pk, score in scores.items() if score and score >= min_score), key=lambda pk: -scores[pk])
