"""The job that writes the text of one digest."""

from collections.abc import Sequence
from pathlib import Path

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel

from conversations.models import Message
from memoryproject.accounts.models import lock_account
from memoryproject.core.prompts import render_prompt
from memoryproject.llm.messages import PromptMessage
from memoryproject.llm.tokens import estimate_tokens
from usermemory.learning.client import ExtractionClient
from usermemory.learning.models import Job
from usermemory.learning.scheduling import complete_job

from .entries import fit_texts, shorten_text
from .models import Digest

PROMPTS = Path(__file__).with_name("prompts")
MAX_INPUT_TOKENS = 3_000
MAX_OUTPUT_TOKENS = 400
MAX_FIELD_TOKENS = 80


class ChatDigest(BaseModel):
    subject: str
    decisions: str
    stopped_at: str


def write_digest(job: Job) -> None:
    client = ExtractionClient.for_purpose(job.owner_id, "digest", partition_id=job.conversation.partition_id)
    rows = Digest.objects.filter_usable().filter(pk=job.turn, text="", conversation__remembers=True)
    digest = None if client.quotes_only else rows.first()
    messages = list(digest.filter_sources().select_related("current").order_by("position")) if digest else []
    text = _generate_text(client, messages) if messages else ""
    with transaction.atomic():
        lock_account(job.owner_id)
        # The job stays if its range was extended or changed during the call.
        if digest and rows.exclude(revision=digest.revision, last_position=digest.last_position).exists():
            return
        if complete_job(job, [message.current_id for message in messages]) and text:
            rows.update(text=text, written_at=timezone.now())


def _generate_text(client: ExtractionClient, messages: Sequence[Message]) -> str:
    texts = client.redactor.redact_messages(message.current.content for message in messages)
    names = [message.current.name or message.get_role_display() for message in messages]
    token_budget = min(MAX_INPUT_TOKENS, client.token_budget)
    # The last exchange says where the chat stopped, so it has a share of its own.
    closing_texts = fit_texts(texts[-2:], token_budget // 4 if texts[:-2] else token_budget)
    clipped_texts = fit_texts(texts[:-2], token_budget - sum(map(estimate_tokens, closing_texts))) + closing_texts
    prompt = render_prompt(PROMPTS / "digest.txt", lines=zip(names, clipped_texts, strict=True))
    output = client.generate_output([PromptMessage("user", prompt)], ChatDigest, MAX_OUTPUT_TOKENS)
    fields = client.redactor.redact_messages([output.subject, output.decisions, output.stopped_at])
    return "\n".join(shorten_text(field, MAX_FIELD_TOKENS) for field in fields if field.strip())
