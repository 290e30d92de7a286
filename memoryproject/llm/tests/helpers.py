from asgiref.sync import async_to_sync
from pydantic import BaseModel, Field

from memoryproject.llm import calls
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.routing import resolve_model

DEFAULT_PROMPT = "Where is the marmalade?"


class Pet(BaseModel):
    name: str = Field(min_length=1, max_length=40)
    age: int = Field(ge=1, le=99)
    tricks: list[str] = []


def build_request(*messages, max_tokens=100, **options):
    return ModelRequest(messages or [PromptMessage("user", DEFAULT_PROMPT)], max_tokens, **options)


def request_text(user, *messages, purpose="reply", on_text=None, **options):
    request = build_request(*messages, **options)
    return calls.generate_text(resolve_model("chat"), request, owner_id=user.pk, purpose=purpose, on_text=on_text)


def request_output(user, output_model=Pet, **options):
    return calls.generate_structured_output(
        resolve_model("fast"), build_request(**options), output_model, owner_id=user.pk, purpose="facts"
    )


def open_stream(user, **options):
    return calls.stream_events(resolve_model("chat"), build_request(**options), owner_id=user.pk, purpose="reply")


def collect_events(user, **options):
    async def read_all(events):
        return [event async for event in events]

    return async_to_sync(read_all)(open_stream(user, **options))
