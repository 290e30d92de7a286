"""Server-sent events."""

from collections.abc import AsyncIterator

from django.core.serializers.json import DjangoJSONEncoder
from django.http import StreamingHttpResponse

_encoder = DjangoJSONEncoder()


def format_event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {_encoder.encode(data)}\n\n"


def build_sse_response(events: AsyncIterator[str]) -> StreamingHttpResponse:
    # X-Accel-Buffering turns off nginx's response buffering.
    return StreamingHttpResponse(events, content_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
