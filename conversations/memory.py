"""The interface between replies and memory. `settings.MEMORY_SOURCES` lists its implementations."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime
from threading import Lock
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from django.conf import settings
from django.utils.functional import cached_property
from django.utils.module_loading import import_string

from characters.models import Character
from memoryproject.accounts.models import User
from memoryproject.search.query_embedding import QueryEmbeddingCache
from memoryproject.search.ranking.intent import Intent, classify_intent
from memoryproject.search.ranking.ranker import SearchCache
from memoryproject.search.text.secrets import Redactor

from .models import Conversation
from .witnesses import VisibilityScope


@dataclass(frozen=True)
class MemoryOptions:
    """The memory options of one request."""

    enabled: bool = True
    max_results: int | None = None

    @property
    def result_limit(self) -> int | None:
        return settings.MEMORY_MAX_RESULTS if self.max_results is None else self.max_results

    def is_enabled_for(self, conversation: Conversation) -> bool:
        """Return whether this turn reads and writes memory. The request, chat and server can each disable it."""
        return self.enabled and conversation.remembers and conversation.include_memory and settings.MEMORY_ENABLED


class OmittedCounts(NamedTuple):
    """The number of a source's memories that were cut for lack of tokens, and how many of those are pinned."""

    total_count: int = 0
    pinned_count: int = 0


@dataclass
class SearchPrefetch:
    """The search work that starts while a message is being stored, and that the sources of its reply share."""

    embeddings: QueryEmbeddingCache = field(default_factory=QueryEmbeddingCache)
    cache_future: Future[SearchCache | None] | None = None
    scope_key: tuple[VisibilityScope, int, bool] | None = None  # Identifies the scope that `cache_future` searched.


@dataclass(frozen=True)
class RetrievalContext:
    """Describes the reply that memories are retrieved for."""

    owner: User
    conversation: Conversation
    speaker: Character | None
    recent_texts: Sequence[str]  # The last messages that the speaker saw, oldest first. The last is the search query.
    # A source skips this chat's messages from this position on: they are in the prompt or follow the reply.
    window_start: int
    position: int  # The reply's position. Nothing derived from this chat at or after it may be used.
    max_results: int | None  # A cap on the recalled messages, besides their token budget.
    positioned_sources: frozenset[str] = frozenset()  # The sources whose position and heading the preset or card sets.
    is_plain_text: bool = False  # The model would copy markup into its reply, so render plain sentences.
    window_texts: Sequence[str] = ()  # The text of each message in the prompt.
    prefetch: SearchPrefetch = field(default_factory=SearchPrefetch, compare=False)
    required_witnesses: list[int] | None = None  # If set, only what all of these characters know may be used.
    # By source name. A source that cuts memories before returning them records that here, for Show prompt.
    omitted: dict[str, OmittedCounts] = field(default_factory=dict, compare=False)
    _redactor_lock: Lock = field(default_factory=Lock, compare=False, repr=False)

    @cached_property
    def visibility(self) -> VisibilityScope:
        return self.conversation.get_visibility_scope(self.speaker, self.required_witnesses)

    def classify_intent(self) -> Intent:
        """Estimate what the last message asks of memory."""
        embedding = self.prefetch.embeddings.get_embedding(self.recent_texts[-1]) if self.recent_texts else None
        return classify_intent(embedding.vector) if embedding else Intent()

    def get_redactor(self) -> Redactor:
        """Load the redactor once for all source threads. A source needs it only before it clips or escapes text."""
        with self._redactor_lock:
            return self._redactor

    @cached_property
    def _redactor(self) -> Redactor:
        return load_redactor(self.owner.pk, self.conversation.partition_id, is_role_play=not self.visibility.knows_user)


@dataclass(frozen=True)
class Memory:
    """One item that a source returns for the prompt."""

    ref: int  # Stored with the reply. It must stop resolving once the text that it refers to has changed.
    text: str  # Ready for the prompt, with untrusted text passed through `core.prompts.quoted`.
    pinned: bool = False  # Cut only when nothing else is left to cut. A source lists these first.
    quotes: frozenset[int] = frozenset()  # The ids of the messages that it quotes verbatim.
    restates: frozenset[int] = frozenset()  # It is omitted when another memory quotes all of these messages.
    clipped: bool = False  # `text` is only the start of the memory.


@dataclass(frozen=True)
class MemoryDescription:
    """A memory as its owner sees it, under "Remembered"."""

    label: str  # Such as "You, in “Kitchen plans”" or "Fact".
    text: str
    url: str
    date: datetime | None = None


class MemoryResolver(Protocol):
    """Resolves the references that replies store for one kind of memory."""

    name: str  # Stored with each reply, so it never changes. Also the name of its macro in a preset.
    title: str  # The name of its section in Show prompt.
    # "system" is cached, so it suits content that rarely changes. "turn" follows the last cache breakpoint.
    slot: Literal["system", "turn"]

    def describe_refs(self, owner: User, refs: Collection[int]) -> dict[int, MemoryDescription]:
        """Describe each of `refs`, except those that were since changed, forgotten or deleted."""

    def forget_ref(self, owner: User, ref: int) -> None:
        """Permanently forget the memory. Do nothing if `ref` is missing or belongs to another account."""

    def resolve_keys(self, owner_id: int, refs: Collection[int]) -> Mapping[int, Iterable[int]]:
        """Return the provenance keys of each of `refs` that still exists."""


class MemorySource(MemoryResolver, Protocol):
    """A kind of memory that is retrieved for each prompt."""

    max_tokens: int  # The actual budget is lower when the context is small.

    def find_memories(self, context: RetrievalContext, token_budget: int) -> list[Memory]:
        """Return memories, best first. Those past `token_budget` are cut. Runs in a thread, with a timeout."""

    def render_section(self, context: RetrievalContext, memories: Sequence[Memory]) -> str:
        """Return the prompt section for `memories`, which is never empty."""


@runtime_checkable
class PrefetchingSource(Protocol):
    """A source that can start its search while the user's message is being stored."""

    def prefetch_candidates(self, context: RetrievalContext) -> None:
        """Start filling `context.prefetch` without blocking. `context` has only the query and an estimated window."""


@runtime_checkable
class SecretFinder(Protocol):
    """A source that can list the secrets that a partition of an account has named."""

    def find_secrets(self, owner_id: int, partition_id: int | None) -> set[str]: ...


@runtime_checkable
class DerivedKeyFinder(Protocol):
    """A source whose memories are made from too many messages to list those with each reply."""

    def find_derived_keys(self, message_ids: Collection[int]) -> Iterable[tuple[int, int]]:
        """Return (message id, provenance key) for each memory that was made from one of `message_ids`."""


def load_redactor(owner_id: int, partition_id: int | None = None, *, is_role_play: bool = False) -> Redactor:
    """Return the redactor for everything that memory or a background job sends for this partition of the account."""
    finders = [source for source in get_memory_sources() if isinstance(source, SecretFinder)]
    secrets = frozenset(secret for finder in finders for secret in finder.find_secrets(owner_id, partition_id))
    return Redactor(secrets, is_role_play)


def get_memory_sources() -> list[MemorySource]:
    return [import_string(path) for path in settings.MEMORY_SOURCES]


def get_memory_resolvers() -> list[MemoryResolver]:
    """Return the memory sources, and the resolvers of what only tool results cite."""
    return [*get_memory_sources(), *map(import_string, settings.TOOL_MEMORY_RESOLVERS)]
