"""Automatic titles. Each records its source version and is cleared when that text is removed."""

from pathlib import Path

from django.db import transaction
from django.db.models import QuerySet
from django.utils.text import Truncator
from pydantic import BaseModel

from memoryproject.core.jobs.dispatch import enqueue_job
from memoryproject.core.jobs.lease import Lease
from memoryproject.core.prompts import render_prompt
from memoryproject.llm import calls
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.routing import resolve_model
from memoryproject.llm.tokens import clip_to_tokens

from ..changes import Change, MessagesChanged
from ..memory import load_redactor
from ..models import Conversation, Message, TitleJob

PROMPT_PATH = Path(__file__).parents[1] / "prompts" / "title.txt"
# Matches 12 or more characters. A bare greeting would give every chat the same title.
SOURCE_PATTERN = r"^.{12}"


class Title(BaseModel):
    title: str


def request_title(conversation: Conversation) -> None:
    """Create and enqueue a title job if `conversation` has a source message, no title and no job."""
    if conversation.title or not _filter_sources(conversation.pk).exists():
        return
    with transaction.atomic():
        # The row lock excludes a concurrent rename or deletion.
        if Conversation.objects.select_for_update(no_key=True).filter(pk=conversation.pk, title="").exists():
            job, is_created = TitleJob.objects.get_or_create(conversation_id=conversation.pk)
            if is_created:
                enqueue_job("titles", job.pk)


def run_title_job(lease: Lease[TitleJob]) -> None:
    conversation_id = lease.job.conversation_id
    sources = _filter_sources(conversation_id)
    source = sources.select_related("current").first()
    title = _generate_title(source) if source else ""
    with lease.open_transaction():
        if source and title and sources.filter(current=source.current_id).exists():
            untitled = Conversation.objects.filter(pk=conversation_id, title="")
            untitled.update(title=title, title_source=source.current_id)
            lease.row.delete()
        elif sources.exists():
            lease.back_off()
        else:
            lease.row.delete()


def _filter_sources(conversation_id: int) -> QuerySet[Message]:
    user_messages = Message.objects.filter_rememberable().filter(conversation=conversation_id, role=Message.Role.USER)
    return user_messages.filter(current__content__regex=SOURCE_PATTERN).order_by("position")


def _generate_title(source: Message) -> str:
    text = load_redactor(source.owner_id, source.conversation.partition_id).redact_text(source.current.content)
    prompt = render_prompt(PROMPT_PATH, message=clip_to_tokens(text, 400))
    request = ModelRequest([PromptMessage("user", prompt)], max_tokens=300, samplers={"temperature": 0})
    answer = calls.generate_structured_output(
        resolve_model("fast"), request, Title, owner_id=source.owner_id, purpose="title"
    )
    return Truncator(" ".join(answer.title.split()).strip("\"'“”*#., ")).chars(60)


def drop_outdated_titles(event: MessagesChanged) -> None:
    """Clear each title whose source text `event` removes. After an edit, schedule a new one."""
    if not event.change.removes_text:
        return
    outdated = Conversation.objects.filter(owner=event.owner_id, title_source__message__in=event.messages)
    if conversation_ids := list(outdated.values_list("pk", flat=True)):
        outdated.update(title="", title_source=None)
        if event.change == Change.CHANGED:
            jobs = [TitleJob(conversation_id=pk) for pk in conversation_ids]
            TitleJob.objects.bulk_create(jobs, ignore_conflicts=True)
