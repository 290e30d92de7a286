"""API responses for generated text: one JSON body, or server-sent events."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from asgiref.sync import async_to_sync
from django.http.response import HttpResponseBase
from rest_framework.response import Response

from ..actions.replies import PendingReply
from ..events import build_sse_response, format_event
from ..generation.impersonation import generate_draft, stream_draft_events
from ..generation.replies import ReplyDelta, ReplyFinished, ReplyStarted, generate_reply
from ..models import Conversation, Message
from ..tools import ToolStep
from .serializers import GenerateSerializer, MessageSerializer

Json = dict[str, Any]

STREAM_DESCRIPTION = """

With `stream`, the response is server-sent events: `message` (the stored message), then for each reply `reply` (the
empty message), any number of `delta` (`{text}`) and `done` (the finished message), and `error` if it failed. Closing
the connection stops the reply and keeps its text. If the model uses a memory tool, `tool_call`
(`{index, name, arguments, status, result_count}`) is sent when the call starts and when it ends.
"""

# One shared instance, because building a serializer's fields takes longer than serializing a message.
serialize_message: Callable[[Message], Json] = MessageSerializer().to_representation


def build_reply_response(
    body: GenerateSerializer, reply: PendingReply | None, status: int, user_message: Json | None = None
) -> HttpResponseBase:
    """Generate `reply`, and respond with it, or with the whole turn if `user_message` is given.

    If generation fails, the response has the same fields plus those of the error.
    """
    if body.is_streaming:
        return build_sse_response(_stream_events(user_message, reply))
    results = async_to_sync(_collect_results)(reply) if reply else []
    replies = [result.message for result in results if result.message]
    data: Json = {"message": user_message, "replies": replies} if user_message else next(iter(replies), {})
    if results and (error := results[-1].error):
        return Response({**data, **error.build_body()}, error.status)
    return Response(data, status)


def build_draft_response(body: GenerateSerializer, conversation: Conversation) -> HttpResponseBase:
    prefix = body.validated_data["content"]
    deltas = generate_draft(conversation, prefix, body.get_memory_options())
    if body.is_streaming:
        return build_sse_response(stream_draft_events(deltas))

    async def collect_text() -> str:
        return "".join([delta async for delta in deltas])

    return Response({"content": prefix + async_to_sync(collect_text)()})


async def _collect_results(reply: PendingReply) -> list[ReplyFinished[Json]]:
    async with aclosing(generate_reply(reply, serialize_message)) as reply_events:
        return [reply_event async for reply_event in reply_events if isinstance(reply_event, ReplyFinished)]


async def _stream_events(user_message: Json | None, reply: PendingReply | None) -> AsyncIterator[str]:
    if user_message:
        yield format_event("message", user_message)
    if reply is None:
        return
    async with aclosing(generate_reply(reply, serialize_message)) as reply_events:
        async for reply_event in reply_events:
            match reply_event:
                case ReplyStarted(message):
                    yield format_event("reply", message)
                case ReplyDelta(delta):
                    yield format_event("delta", {"text": delta})
                case ToolStep(index, arguments=arguments):
                    fields = {"index": index, "arguments": arguments}
                    yield format_event("tool_call", reply_event.build_record() | fields)
                case ReplyFinished(message, error):
                    if message:
                        yield format_event("done", message)
                    if error:
                        yield format_event("error", error.build_body())
