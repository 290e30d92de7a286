"""Views that stream replies to the chat page, as server-sent events that carry HTML."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing

from asgiref.sync import sync_to_async
from django.db import transaction
from django.http import JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.template.loader import render_to_string
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from memoryproject.accounts.http import PageRequest
from memoryproject.accounts.models import lock_account
from memoryproject.core.markdown import needs_typesetting, render_markdown
from memoryproject.core.text import sanitize_text

from ..actions import chats, replies
from ..actions.replies import PendingReply, SendResult
from ..events import build_sse_response, format_event
from ..forms import SendForm, parse_memory_options, validate_form
from ..generation.checkpoints import count_active_replies
from ..generation.impersonation import generate_draft, stream_draft_events
from ..generation.replies import ReplyDelta, ReplyFinished, ReplyStarted, generate_reply
from ..model_choice import parse_model_choice
from ..models import Message
from ..projects.requests import get_page_project
from ..tools import ToolStep
from .chat_page import build_frame_context
from .lookups import get_chat_or_404, get_message_or_404

# Between renders the page appends plain text. The interval grows with the reply's length and the number of streams.
MIN_RENDER_INTERVAL_SECONDS = 0.15
RENDER_INTERVAL_SECONDS_PER_CHARACTER = 1 / 10_000
MAX_STREAMS_AT_FULL_RATE = 10
TYPESETTING_TIMEOUT_SECONDS = 0.05


@require_POST
def send_first_message(request: PageRequest) -> StreamingHttpResponse:
    """Create a conversation and its first message in one transaction, so that no empty conversation is stored."""
    data, options = validate_form(SendForm(request.POST)), parse_memory_options(request.POST)
    with transaction.atomic():
        lock_account(request.user.pk)
        if duplicate := replies.find_sent_message(request.user.pk, data["key"]):
            conversation = duplicate.conversation
        else:
            model_fields = parse_model_choice(request.POST.get("model", ""))
            conversation, _ = chats.create_conversation(
                request.user, project=get_page_project(request), include_memory=options.enabled, **model_fields
            )
        result = replies.send_message(conversation, data["content"], options, data["key"])
    html = render_to_string("conversations/chat.html#frame", build_frame_context(conversation), request)
    chat_event = format_event("chat", {"url": conversation.get_absolute_url(), "html": html})
    return _stream_send_result(request, result, chat_event)


@require_POST
def send_message(request: PageRequest, pk: int) -> StreamingHttpResponse:
    conversation, data = get_chat_or_404(request, pk), validate_form(SendForm(request.POST))
    result = replies.send_message(conversation, data["content"], parse_memory_options(request.POST), data["key"])
    return _stream_send_result(request, result)


@require_GET
def check_sent(request: PageRequest) -> JsonResponse:
    """Tell the composer whether the message with this `key` was stored, after the response to its send was lost."""
    message = replies.find_sent_message(request.user.pk, sanitize_text(request.GET.get("key", "")))
    return JsonResponse({"sent": message is not None})


@require_POST
def request_reply(request: PageRequest, pk: int, character: int | None = None) -> StreamingHttpResponse:
    conversation = get_chat_or_404(request, pk)
    speakers = [get_object_or_404(conversation.characters, pk=character)] if character else []
    reply = replies.request_reply(conversation, parse_memory_options(request.POST), speakers)
    return build_sse_response(_stream_events(request, reply))


@require_POST
def regenerate_reply(request: PageRequest, pk: int, is_continuation: bool) -> StreamingHttpResponse:
    reply = replies.regenerate_reply(
        get_message_or_404(request, pk), parse_memory_options(request.POST), is_continuation
    )
    return build_sse_response(_stream_events(request, reply))


@require_POST
def draft_user_message(request: PageRequest, pk: int) -> StreamingHttpResponse:
    prefix = sanitize_text(request.POST.get("content", ""))
    deltas = generate_draft(get_chat_or_404(request, pk), prefix, parse_memory_options(request.POST))
    return build_sse_response(stream_draft_events(deltas))


def _stream_send_result(request: PageRequest, result: SendResult, *initial_events: str) -> StreamingHttpResponse:
    if result.is_duplicate:
        events = [format_event("repeated", {"url": result.message.conversation.get_absolute_url()})]
    else:
        events = [*initial_events, format_event("sent", _render_message(request, result.message))]
    return build_sse_response(_stream_events(request, result.reply, *events))


async def _stream_events(request: PageRequest, reply: PendingReply | None, *initial_events: str) -> AsyncIterator[str]:
    for initial_event in initial_events:
        yield initial_event
    if reply is None:
        return
    next_render_at = 0.0
    async with aclosing(generate_reply(reply, lambda message: _render_message(request, message))) as reply_events:
        async for reply_event in reply_events:
            match reply_event:
                case ReplyStarted(message):
                    next_render_at = 0.0
                    yield format_event("began", message)
                case ReplyDelta(delta) if time.monotonic() < next_render_at:
                    yield format_event("delta", {"text": delta})
                case ReplyDelta(text=text):
                    yield format_event("rendered", {"html": await _render_partial_text(text)})
                    interval = MIN_RENDER_INTERVAL_SECONDS + len(text) * RENDER_INTERVAL_SECONDS_PER_CHARACTER
                    load_factor = max(count_active_replies() / MAX_STREAMS_AT_FULL_RATE, 1)
                    next_render_at = time.monotonic() + interval * load_factor
                case ToolStep():
                    html = render_to_string("conversations/tool_step.html", {"step": reply_event})
                    yield format_event("step", {"html": html})
                case ReplyFinished(message, error):
                    yield format_event("ended", {"html": "", **(message or {}), "error": str(error or "")})


async def _render_partial_text(text: str) -> str:
    if not needs_typesetting(text):
        return render_markdown(text)
    # Typesetting runs in a thread, because it would block the event loop long enough to delay other streams.
    return await sync_to_async(render_markdown)(text, TYPESETTING_TIMEOUT_SECONDS)


def _render_message(request: PageRequest, message: Message) -> dict[str, str]:
    with timezone.override(request.user.time_zone):
        return {"html": render_to_string("conversations/message.html", {"message": message, "is_stream_event": True})}
