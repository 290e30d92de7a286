"""Takes a request up to the model call: classifies it, checks the account's limits and stores its history."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from characters.actions.characters import create_character
from characters.models import Character
from conversations.models import Message
from conversations.projects.lookup import resolve_project, resolve_project_reference
from conversations.projects.models import Project
from memoryproject.accounts.models import AccountErased, Token, lock_account
from memoryproject.accounts.scopes import build_binding_error
from memoryproject.core.errors import RateLimitError
from memoryproject.llm.catalog import Model
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.messages import ModelRequest

from ..history.alignment import ASSISTANT, USER
from ..history.dialogue import ChatScope, ClientTurn
from ..history.lookup import filter_chats
from ..history.sync import StartedReply, start_reply
from ..models import Fingerprint
from .catalog import get_offered_model
from .classification import Classification, RequestKind, classify_request
from .errors import InvalidRequestError
from .prompt import add_instructions, build_model_request
from .schema import CompletionBody

logger = logging.getLogger(__name__)

QUOTE_CHARACTERS = 200


@dataclass(frozen=True)
class PreparedCompletion:
    owner_id: int
    body: CompletionBody
    model: Model
    request: ModelRequest  # Without memory.
    reply: StartedReply | None = None  # Set if the turn is stored.
    turn_without_memory: ClientTurn | None = None


def prepare_completion(token: Token, body: CompletionBody, headers: Mapping[str, str]) -> PreparedCompletion:
    """Raise only for an invalid request or a reached limit. If storing fails, the completion goes on without memory."""
    model, uses_memory = get_offered_model(body.model)
    classification = classify_request(body, headers, uses_memory and settings.MEMORY_ENABLED)
    _check_character_binding(token, classification.character_name)
    completion = PreparedCompletion(token.owner_id, body, model, build_model_request(body, model))
    project = _resolve_project(token, body, classification)
    if project and project.instructions and classification.kind != RequestKind.TASK:
        completion = replace(completion, request=add_instructions(completion.request, project.instructions))
    if classification.kind != RequestKind.TASK:
        try:
            return _store_turn(completion, token, classification, project)
        except RateLimitError, AccountErased:
            raise
        except Exception:
            logger.exception("Could not store a turn of account %s, so it gets no memory", token.owner_id)
    _consume_quota(token.owner_id, body.choice_count)
    return completion


def _check_character_binding(token: Token, name: str) -> None:
    if (
        name
        and (character := token.character)
        and name.lower() not in (character.name.lower(), character.nickname.lower())
    ):
        raise build_binding_error("This token is bound to another character than X-Memory-Character names.")


def _resolve_project(token: Token, body: CompletionBody, classification: Classification) -> Project | None:
    if not classification.project_reference:
        return resolve_project(token.owner, user_id=body.user_id, bound_project_id=token.project_id)
    if body.user_id is not None:
        raise InvalidRequestError("user_id", "cannot be combined with X-Memory-Project")
    return resolve_project_reference(token.owner, classification.project_reference, token.project_id)


@transaction.atomic
def _store_turn(
    completion: PreparedCompletion, token: Token, classification: Classification, project: Project | None
) -> PreparedCompletion:
    lock_account(token.owner_id)
    if project and project.end_user:
        project = resolve_project(token.owner, user_id=project.end_user, bound_project_id=token.project_id, create=True)
    is_stored = classification.kind == RequestKind.TURN
    character = _resolve_character(token, classification) if is_stored else None
    turn = ClientTurn(
        ChatScope(token.owner, project, character, classification.is_role_play),
        classification.lines,
        classification.known_client or token.name,
        classification.chat_key,
        is_whole_history=bool(classification.known_client),
    )
    choice_count = completion.body.choice_count
    if not is_stored:
        _consume_quota(token.owner_id, choice_count)
        return replace(completion, turn_without_memory=turn)
    if _follows_stored_reply(turn, classification.trailing_reply) or (
        not completion.body.stream and _quotes_chat(turn)
    ):
        _consume_quota(token.owner_id, choice_count)
        return completion
    _consume_quota(token.owner_id, choice_count - 1)  # `start_reply` counts the first choice.
    return replace(
        completion, reply=start_reply(turn, completion.model, is_bound_to_project=token.project_id is not None)
    )


def _consume_quota(owner_id: int, reply_count: int) -> None:
    for _ in range(reply_count):
        consume_reply_quota(owner_id)


def _resolve_character(token: Token, classification: Classification) -> Character | None:
    """Return the character who replies. An unknown name gets a character with an empty card."""
    name = classification.character_name or classification.inferred_character_name
    if token.character or not name:
        return token.character
    namesakes = list(token.owner.characters.filter(Q(name__iexact=name) | Q(nickname__iexact=name)).order_by("pk"))
    return (
        min(namesakes, key=lambda namesake: namesake.name != name) if namesakes else create_character(token.owner, name)
    )


def _follows_stored_reply(turn: ClientTurn, trailing_reply: str) -> bool:
    """Return whether the request asks to continue a reply, or to write for the user after it."""
    if not trailing_reply:
        return False
    digest = turn.scope.compute_digest(ASSISTANT, trailing_reply)
    return Fingerprint.objects.filter(digest=digest, slot__isnull=False, chat__in=filter_chats(turn.scope)).exists()


def _quotes_chat(turn: ClientTurn) -> bool:
    """Return whether the request has a chat's id and is one instruction that embeds its first turn, as for a title."""
    if not turn.chat_key or len(turn.lines) > 1:
        return False
    conversation_ids = filter_chats(turn.scope).filter(key_digest=turn.key_digest).values("conversation")
    opening = Message.objects.filter(conversation__in=conversation_ids, hidden=False).order_by("position")[:2]
    excerpts = {role: text.strip()[:QUOTE_CHARACTERS] for role, text in opening.values_list("role", "current__content")}
    # An edit of the first message may contain its old text too, but hardly in the middle and together with the reply.
    prompt = turn.lines[0].text
    return bool(excerpts.get(USER)) and prompt.find(excerpts[USER]) > 0 and excerpts.get(ASSISTANT, "") in prompt
