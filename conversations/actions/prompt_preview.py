"""The prompt that Show prompt displays."""

from memoryproject.core.errors import ApplicationError

from ..memory import MemoryOptions
from ..models import Conversation, Message
from ..prompt.builder import Prompt, build_prompt
from ..prompt.chat_context import ChatContext
from ..prompt.request import PromptRequest
from .history import get_next_position
from .members import choose_speakers


def preview_prompt(conversation: Conversation, message: Message | None = None) -> Prompt:
    """Build the prompt for regenerating `message`, or for the next reply if `message` is None. Writes nothing."""
    chat_context = ChatContext.load(conversation)
    if message is None:
        speaker = [*choose_speakers(chat_context, "", is_requested=True), *chat_context.members][0]
        return build_prompt(PromptRequest(chat_context, speaker, get_next_position(conversation), MemoryOptions()))
    if message.role != Message.Role.ASSISTANT:
        raise ApplicationError("Only a reply has a prompt.", code="not_a_reply")
    speaker, options = message.current.speaker, MemoryOptions(message.current.used_memory)
    return build_prompt(
        PromptRequest(chat_context, speaker, message.position, options, is_shared=message.has_multiple_witnesses)
    )
