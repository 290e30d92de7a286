import re

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from memoryproject.accounts.models import User
from memoryproject.core.markdown import needs_typesetting, render_markdown
from memoryproject.llm.routing import read_starter_status

from ..models import Conversation
from ..projects.models import Project
from ..prompt.window import sum_tokens

register = template.Library()
register.simple_tag(read_starter_status, name="starter_status")
register.filter(needs_typesetting)
register.filter(sum_tokens)

RECENT_CHAT_COUNT, LATEST_PROJECT_COUNT = 20, 5
EXCERPT_LENGTH_BEFORE, EXCERPT_LENGTH_AFTER = 50, 110
TYPESETTING_TIMEOUT_SECONDS = 0.4


@register.simple_tag
def latest_chats(user: User, max_count: int = RECENT_CHAT_COUNT, character_id: int | None = None) -> list[Conversation]:
    chats = Conversation.objects.exclude_end_users(user).with_member(character_id)
    return list(chats.only("title").with_labels().with_member_summaries().order_by("-updated_at")[:max_count])


@register.simple_tag
def latest_projects(user: User) -> list[Project]:
    # Sorted here: for ORDER BY id, Postgres would pass over the projects of all end users.
    projects = Project.objects.list_named(user).only("name")
    return sorted(projects, key=lambda project: -project.pk)[:LATEST_PROJECT_COUNT]


@register.filter
def join_member_names(chat: Conversation) -> str:
    return ", ".join(character.name for character in chat.member_summaries) or "Assistant"


@register.filter
def get_role_name(role: str) -> str:
    return {"user": "You", "system": "Narrator"}.get(role, "Assistant")


@register.filter
def typeset_markdown(text: str) -> SafeString:
    return render_markdown(text, TYPESETTING_TIMEOUT_SECONDS)


@register.filter
def highlight_match(text: str, query: str) -> SafeString:
    """Return an excerpt of `text` around the first match of `query`, with the match in a <mark> element."""
    match = re.search(re.escape(query), text, re.IGNORECASE)
    start, end = match.span() if match else (0, 0)
    before, after = text[:start], text[end:]
    if len(before) > EXCERPT_LENGTH_BEFORE:
        before = "…" + before[-EXCERPT_LENGTH_BEFORE:].split(" ", 1)[-1]
    if len(after) > EXCERPT_LENGTH_AFTER:
        after = after[:EXCERPT_LENGTH_AFTER].rsplit(" ", 1)[0] + "…"
    return format_html("{}<mark>{}</mark>{}", before, text[start:end], after)
