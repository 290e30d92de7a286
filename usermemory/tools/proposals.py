"""Lists the proposals to forget, with the present text of their matches."""

from dataclasses import dataclass

from conversations.memory import MemoryDescription, get_memory_resolvers
from conversations.projects.models import Project
from memoryproject.accounts.models import User

from .actions import format_match_id
from .models import ForgetProposal


@dataclass(frozen=True)
class ProposedMatch:
    id: str
    description: MemoryDescription


@dataclass(frozen=True)
class PendingProposal:
    proposal: ForgetProposal
    matches: list[ProposedMatch]


def list_pending_proposals(
    owner: User, reply_id: int | None = None, project: Project | None = None
) -> list[PendingProposal]:
    """Return the proposals, newest first, without the matches that were since changed, forgotten or deleted.

    Those of an end user are returned only for their `project`, or for `reply_id`.
    """
    rows = ForgetProposal.objects.for_user(owner).order_by("-created_at")
    if project or reply_id is None:
        rows = rows.filter(end_user_project=project and project.pk)
    proposals = list(rows if reply_id is None else rows.filter(reply=reply_id))
    references = [reference for proposal in proposals for reference in proposal.references]
    descriptions = {
        format_match_id(resolver.name, ref): description
        for resolver in get_memory_resolvers()
        if (refs := {ref for name, ref in references if name == resolver.name})
        for ref, description in resolver.describe_refs(owner, refs).items()
    }
    pending = []
    for proposal in proposals:
        match_ids = [format_match_id(name, ref) for name, ref in proposal.references]
        if matches := [ProposedMatch(pk, descriptions[pk]) for pk in match_ids if pk in descriptions]:
            pending.append(PendingProposal(proposal, matches))
    return pending
