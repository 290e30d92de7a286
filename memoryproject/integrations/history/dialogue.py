"""The part of a request that can be stored: its user and assistant messages, and whose chat they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from django.utils.crypto import salted_hmac

from characters.models import Character
from conversations.projects.models import Project, get_partition_id
from conversations.witnesses import get_witness_id
from memoryproject.accounts.models import User

from ..models import ClientChat
from .alignment import ResentMessage


class DialogueLine(NamedTuple):
    role: str
    text: str


@dataclass(frozen=True)
class ChatScope:
    """A request can continue only a chat with the same owner, project and speaker."""

    owner: User
    project: Project | None
    character: Character | None
    is_role_play: bool  # Also True if the character is unknown.

    @property
    def project_id(self) -> int | None:
        return self.project.pk if self.project else None

    @property
    def partition_id(self) -> int | None:
        return get_partition_id(self.project)

    @property
    def speaker_key(self) -> int:
        is_unnamed = self.is_role_play and self.character is None
        return ClientChat.UNNAMED_CHARACTER if is_unnamed else get_witness_id(self.character)

    @cached_property
    def _hash_key(self) -> bytes:
        # An app's end users get separate keys, so that one's deletions do not affect another's messages.
        end_user = self.project.end_user if self.project else ""
        return salted_hmac("client history", f"{self.owner.pk} {end_user}", algorithm="sha256").digest()

    def compute_digest(self, kind: str, text: str) -> int:
        """Return a keyed 64-bit hash of `text` without its whitespace, which clients trim and reflow."""
        data = f"{kind} {''.join(text.split())}".encode()
        return int.from_bytes(blake2b(data, key=self._hash_key, digest_size=8).digest(), signed=True)

    def compute_turn_digest(self, prompt_text: str, reply_text: str) -> int:
        return self.compute_digest("turn", f"{prompt_text}\0{reply_text}")


@dataclass(frozen=True)
class ClientTurn:
    """A request for a reply to the last of `lines`, which is the user's."""

    scope: ChatScope
    lines: Sequence[DialogueLine]
    client_name: str
    chat_key: str = ""  # The client's id for the chat, if it gives one.
    is_whole_history: bool = False  # The client never sends only the newest messages.

    @cached_property
    def messages(self) -> list[ResentMessage]:
        return [
            ResentMessage(role, self.scope.compute_digest(role, text), len(text), _is_bracketed(text))
            for role, text in self.lines
        ]

    @property
    def key_digest(self) -> int | None:
        return self.scope.compute_digest("chat", self.chat_key) if self.chat_key else None


def _is_bracketed(text: str) -> bool:
    stripped_text = text.strip()
    return stripped_text.startswith("[") and stripped_text.find("]") == len(stripped_text) - 1
