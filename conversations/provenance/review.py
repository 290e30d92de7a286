"""Background review of doubtful withdrawals. The model sees a reply and its question, never the removed text."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from memoryproject.core.jobs.lease import Lease
from memoryproject.core.prompts import render_prompt
from memoryproject.llm import calls
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens

from ..memory import load_redactor
from ..models import Message, ReviewJob, Version
from .withdrawals import lift_withdrawals

PROMPT_PATH = Path(__file__).parents[1] / "prompts" / "withdrawal_review.txt"
MAX_QUESTION_TOKENS = 1000
MAX_OUTPUT_TOKENS = 600


class ReplyReview(BaseModel):
    details: str
    # The first value keeps the reply withdrawn, because a model that cannot judge tends to choose it.
    verdict: Literal["uses_memory", "self_contained"]


def run_review_job(lease: Lease[ReviewJob]) -> None:
    """Lift the doubtful withdrawals of the job's version if it is self-contained, and otherwise make them certain.

    The verdict is stored, so a later doubtful withdrawal of the same version needs no second call.
    """
    job, version = lease.job, lease.job.version
    if job.is_self_contained is None:
        question = _find_question(version.message)
        job.question_version_id = question.pk if question else None
        question_text = question.content if question else ""
        partition_id = version.message.conversation.partition_id
        job.is_self_contained = is_self_contained(version.owner_id, version.content, question_text, partition_id)
    with lease.open_transaction(is_self_contained=job.is_self_contained, question_version_id=job.question_version_id):
        if lease.row.filter_pending().exists():
            question = _find_question(version.message)
            is_same_question = job.question_version_id == (question.pk if question else None)
            doubtful = version.withdrawals.filter(doubtful=True)
            if job.is_self_contained and is_same_question:
                lift_withdrawals(version.owner_id, doubtful)
            else:
                doubtful.update(doubtful=False)
        lease.release(attempts=0)
        ReviewJob.objects.filter(version__owner=version.owner_id).enqueue_due()


def is_self_contained(owner_id: int, reply: str, question: str, partition_id: int | None = None) -> bool:
    """Ask the `fast` model whether `reply` uses nothing about the user that `question` does not supply."""
    model, redactor = resolve_model("fast"), load_redactor(owner_id, partition_id)
    question = clip_to_tokens(redactor.redact_text(question), MAX_QUESTION_TOKENS)
    prompt = render_prompt(PROMPT_PATH, reply=redactor.redact_text(reply), question=question)
    # A reply is never clipped, because the part that the model did not read could be the revealing one.
    if not model.writes_facts or estimate_tokens(prompt) + MAX_OUTPUT_TOKENS > model.context_tokens:
        return False
    request = ModelRequest([PromptMessage("user", prompt)], max_tokens=MAX_OUTPUT_TOKENS, samplers={"temperature": 0})
    review = calls.generate_structured_output(model, request, ReplyReview, owner_id=owner_id, purpose="forgetting")
    return review.verdict == "self_contained"


def _find_question(reply: Message) -> Version | None:
    """Return the current version of the user message that `reply` answers, unless it is out of memory or deleted."""
    # In a group, each other member may have answered first.
    first_position = reply.position - max(len(reply.witnesses), 1)
    earlier = Message.objects.filter(
        conversation=reply.conversation_id,
        role=Message.Role.USER,
        position__range=(first_position, reply.position - 1),
    )
    question = Message.objects.filter_rememberable().filter(pk__in=earlier.order_by("-position").values("pk")[:1])
    return Version.objects.filter(current_of__in=question).first()
