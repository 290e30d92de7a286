from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from characters.models import Character
from conversations.forms import TextForm, validate_form
from conversations.views.lookups import get_chat_or_404
from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.revisions import STALE_FORM_MESSAGE, compute_revision, is_stale
from usermemory.learning.models import Job
from usermemory.service import OwnerMemoryService

from . import actions
from .models import MAX_PART_CHARACTERS, SummaryPart


@require_GET
def chat_summary(request: PageRequest, pk: int) -> HttpResponse:
    return _render_summary(request, pk)


def _render_summary(request: PageRequest, chat_id: int, **error_context: object) -> HttpResponse:
    chat = get_chat_or_404(request, chat_id)
    parts = list(OwnerMemoryService(request.user).list_summary_parts().filter(conversation=chat, parent=None))
    witness_ids = {pk for part in parts for pk in part.witnesses}
    names = dict(Character.objects.for_user(request.user).filter(pk__in=witness_ids).values_list("pk", "name"))
    context = {
        "conversation": chat,
        "parts": [
            (part, [names[pk] for pk in part.witnesses if pk in names], _compute_part_revision(part)) for part in parts
        ],
        "job": Job.objects.filter_pending().filter(conversation=chat, kind=Job.Kind.SUMMARY).first(),
        "max_characters": MAX_PART_CHARACTERS,
    }
    return render(request, "summary/summary.html", context | error_context)


def _compute_part_revision(part: SummaryPart) -> str:
    return compute_revision(part, part.text)


@require_POST
@lock_account_on_post
def edit_part(request: PageRequest, pk: int) -> HttpResponse:
    part, text = _get_part(request, pk), validate_form(TextForm(request.POST))["content"].strip()
    if len(text) > MAX_PART_CHARACTERS:
        raise ApplicationError(
            f"This part has {len(text):,} characters; the limit is {MAX_PART_CHARACTERS:,}.", code="summary_too_long"
        )
    if is_stale(request.POST, _compute_part_revision(part)):
        if part.parent_id:
            raise ConflictError("This part was merged into a longer one after you opened the form.", code="stale_form")
        return _render_summary(
            request, part.conversation_id, rejected_part=part, submitted_text=text, error=STALE_FORM_MESSAGE
        )
    return redirect(actions.edit_part(part, text))


@require_POST
def rewrite_part(request: PageRequest, pk: int) -> HttpResponse:
    actions.rewrite_part(part := _get_part(request, pk))
    return redirect("chat_summary", part.conversation_id)


@require_POST
def forget_part(request: PageRequest, pk: int) -> HttpResponse:
    part = _get_part(request, pk)
    OwnerMemoryService(request.user).forget_memory("summary", pk)
    return redirect(part)


def _get_part(request: PageRequest, pk: int) -> SummaryPart:
    return OwnerMemoryService(request.user).read_memory("summary", pk)
