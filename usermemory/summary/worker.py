"""The job that generates and stores one part of a chat's summary."""

from collections.abc import Sequence

from django.db import transaction

from conversations.models import Message
from usermemory.learning.client import ExtractionClient
from usermemory.learning.models import Job
from usermemory.learning.scheduling import complete_job

from .actions import request_summary
from .generation import condense_parts, summarise_messages
from .models import SummaryPart
from .plan import SummaryPlan


def extend_summary(job: Job) -> None:
    chat = job.conversation
    client = ExtractionClient.for_purpose(job.owner_id, "summary", partition_id=chat.partition_id)
    plan, part = SummaryPlan.load(chat), SummaryPart(owner_id=job.owner_id, conversation=chat)
    children: Sequence[SummaryPart] = []
    if messages := plan.select_next_messages(client.token_budget):
        lines = [(message.current.name or message.get_role_display(), message.current.content) for message in messages]
        part.text = summarise_messages(client, lines)
        part.first_position, part.last_position = messages[0].position, messages[-1].position
        part.witnesses = messages[0].witnesses
    elif (selection := plan.select_next_to_condense())[0]:
        children, part.enters_at = selection
        part.text = condense_parts(client, [child.text for child in children])
        part.first_position, part.last_position = children[0].first_position, children[-1].last_position
        part.witnesses = children[0].witnesses
    with transaction.atomic():
        if not complete_job(job, [message.current_id for message in messages]):
            return
        if (messages or children) and _is_range_unchanged(part, messages, children):
            part.save()
            SummaryPart.objects.filter(pk__in=[child.pk for child in children]).update(parent=part)
        request_summary(chat)


def _is_range_unchanged(part: SummaryPart, messages: Sequence[Message], children: Sequence[SummaryPart]) -> bool:
    """Return whether the range of `part` has only its sources. A message may have been unhidden during the call."""
    start, end, plan = part.first_position, part.last_position, SummaryPlan.load(part.conversation)
    overlapping_refs = [root.ref for root in plan.parts if root.first_position <= end and root.last_position >= start]
    uncovered = plan.filter_uncovered_messages().filter(position__range=(start, end))
    return overlapping_refs == [child.ref for child in children] and uncovered.count() == len(messages)
