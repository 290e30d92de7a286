"""Creating, confirming and dismissing proposals to forget."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from conversations.actions.messages import forget_messages
from conversations.memory import get_memory_resolvers
from conversations.models import Message
from conversations.projects.lookup import refresh_project
from conversations.projects.models import Project
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.database import refresh_or_raise
from memoryproject.core.errors import ApplicationError, NotFoundError

from .models import ForgetProposal

MAX_TURN_REQUESTS = 20


def list_turn_requests(reply: Message) -> list[Message]:
    """Return the user's messages between the previous reply and `reply`, newest first."""
    earlier = Message.objects.filter(conversation=reply.conversation_id, position__lt=reply.position, hidden=False)
    newest_first = earlier.select_related("current").order_by("-position")[:MAX_TURN_REQUESTS]
    return list(takewhile(lambda message: message.role == Message.Role.USER, newest_first))


def format_match_id(source_name: str, ref: int) -> str:
    return f"{source_name}:{ref}"


@transaction.atomic
def create_proposal(
    owner: User, references: Sequence[tuple[str, int]], reply_id: int | None, client: str, project: Project | None
) -> None:
    """Store `references` for confirmation. A reply has one proposal, and a repeated call by a client adds none."""
    lock_account(owner.pk)
    if reply_id and not Message.objects.filter(pk=reply_id).exists():
        raise NotFoundError("This reply has been deleted.")
    scope = {"owner": owner, "end_user_project": refresh_project(project) if project and project.end_user else None}
    proposals = ForgetProposal.objects.filter(**scope)
    same_request = {"reply": reply_id} if reply_id else {"reply": None, "client": client, "references": references}
    proposal = proposals.filter(**same_request).first() or ForgetProposal(**scope, reply_id=reply_id, client=client)
    proposal.references = list(dict.fromkeys([*map(tuple, proposal.references), *references]))
    proposal.created_at = timezone.now()
    proposal.save()
    excess_ids = proposals.order_by("-created_at").values("pk")[settings.MAX_FORGET_PROPOSALS :]
    proposals.filter(pk__in=excess_ids).delete()


@transaction.atomic
def confirm_proposal(proposal: ForgetProposal, match_ids: Collection[str] | None = None) -> None:
    """Forget the matches in `match_ids`, by default all, and the user's request, which names them."""
    lock_account(proposal.owner_id)
    refresh_or_raise(proposal, "This proposal has already been confirmed or dismissed.")
    references = {format_match_id(name, ref): (name, ref) for name, ref in proposal.references}
    selected_ids = references.keys() if match_ids is None else set(match_ids)
    if not selected_ids or not selected_ids <= references.keys():
        raise ApplicationError("Choose at least one of this proposal's matches, and no other.", code="invalid_matches")
    resolvers = {resolver.name: resolver for resolver in get_memory_resolvers()}
    for match_id, (name, ref) in references.items():
        if match_id in selected_ids:
            resolvers[name].forget_ref(proposal.owner, ref)
    if proposal.reply and (requests := list_turn_requests(proposal.reply)):
        forget_messages(proposal.owner_id, Message.objects.filter(pk__in=[request.pk for request in requests]))
    proposal.delete()
