"""Building the versions whose macros are expanded before they are stored: user messages and greetings."""

from collections.abc import Sequence
from dataclasses import replace

from characters.models import Character
from characters.prompting import expand_macros, render_greetings

from ..models import Conversation, Message, Version
from ..prompt.chat_context import ChatContext, diff_variables, load_variables
from .history import MessageDraft


def build_user_version(chat_context: ChatContext, content: str) -> Version:
    """Return an unsaved version of `content`. Only role-play expands macros: elsewhere braces are likely code."""
    if not chat_context.members:
        return Version(content=content, name=chat_context.persona.name if chat_context.persona else "")
    character = chat_context.members[0]
    context = chat_context.build_prompt_context(character)
    if "{{" not in content and "<" not in content:
        return Version(content=content, name=context.user)
    variables = load_variables(chat_context.conversation.filter_history_for(character))
    context = replace(context, variables=variables, turn_seed=f"{context.now}")
    content, new_variables = expand_macros(context, content)
    return Version(content=content, name=context.user, variables=diff_variables(context.variables, new_variables))


def build_greeting_drafts(conversation: Conversation, characters: Sequence[Character]) -> list[MessageDraft]:
    """Return one message per character, with a version for each of its greetings."""
    if not characters:
        return []
    chat_context = ChatContext.load(conversation)
    drafts = []
    for character in characters:
        versions = [
            Version(content=text, speaker=character, name=character.name, variables=diff_variables({}, variables))
            for text, variables in render_greetings(chat_context.build_prompt_context(character))
        ]
        drafts.append(MessageDraft(Message.Role.ASSISTANT, versions))
    return [draft for draft in drafts if draft.versions]
