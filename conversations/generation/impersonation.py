"""Write for me: the model drafts the user's next message. Only the usage is stored."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from asgiref.sync import async_to_sync

from memoryproject.core.database import release_connection
from memoryproject.core.errors import ApplicationError
from memoryproject.llm import calls
from memoryproject.llm.errors import ModelError
from memoryproject.llm.limits import consume_reply_quota
from memoryproject.llm.messages import StreamFinished, TextDelta

from ..actions.history import check_message_length, get_next_position
from ..events import format_event
from ..memory import MemoryOptions
from ..models import Conversation
from ..prompt.builder import Prompt
from ..prompt.chat_context import ChatContext
from ..prompt.request import PromptRequest
from .replies import build_prompt_limited
from .reply_text import build_reply_text


def generate_draft(conversation: Conversation, prefix: str, options: MemoryOptions) -> AsyncGenerator[str]:
    """Return a stream of the text that continues the user's `prefix`.

    Limits and prompt errors raise here, before the response starts. Model errors raise during iteration.
    """
    check_message_length(prefix)
    consume_reply_quota(conversation.owner_id)
    chat_context, prefix = ChatContext.load(conversation), prefix if prefix.strip() else ""
    # In a group, the user most likely addresses the last speaker.
    last_speaker_id = conversation.get_last_speaker_id()
    addressee = max(chat_context.members, key=lambda member: member.pk == last_speaker_id, default=None)
    user_name, position = chat_context.build_prompt_context(addressee).user, get_next_position(conversation)
    request = PromptRequest(chat_context, addressee, position, options, prefix=prefix, is_impersonation=True)
    release_connection()  # A request that waits for the limiter must not hold a pooled connection.
    return _stream_deltas(async_to_sync(build_prompt_limited)(request), conversation.owner_id, prefix, user_name)


async def stream_draft_events(deltas: AsyncGenerator[str]) -> AsyncIterator[str]:
    try:
        async with aclosing(deltas):
            async for delta in deltas:
                yield format_event("draft", {"text": delta})
    except ApplicationError as error:
        yield format_event("error", error.build_body())


async def _stream_deltas(prompt: Prompt, owner_id: int, prefix: str, user_name: str) -> AsyncGenerator[str]:
    output, emitted_text = "", prefix
    # The purpose is "reply" because a user is waiting, so the call must not queue behind background jobs.
    stream = calls.stream_events(
        prompt.model, prompt.request, owner_id=owner_id, purpose="reply", skip_cost_cap_check=True
    )
    async with aclosing(stream):
        async for event in stream:
            output += event.text if isinstance(event, TextDelta) else ""
            text = _append_to_prefix(
                prefix, build_reply_text("", output, user_name, is_final=isinstance(event, StreamFinished))
            )
            if text != emitted_text:
                yield text[len(emitted_text) :]
                emitted_text = text
    if emitted_text.strip() == prefix.strip():
        raise ModelError("The model wrote nothing. Try again, or choose another model.", code="model_empty_response")


def _append_to_prefix(prefix: str, output: str) -> str:
    """Join `prefix` and `output`. Models often repeat `prefix`, so withhold `output` while it may be a repetition."""
    stripped_prefix = prefix.strip()
    if stripped_prefix.startswith(output):
        return prefix
    if output.startswith(stripped_prefix):
        remainder = output.removeprefix(stripped_prefix)
        return prefix + (remainder.lstrip() if prefix[-1:].isspace() else remainder)
    return build_reply_text(prefix, output, "")
