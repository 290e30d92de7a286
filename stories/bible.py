"""Describe the bible and the cast for a prompt."""

from .ledger.names import format_cast_id
from .models import CastMember, Chapter, Story
from .name_history import NameHistory

MAX_CAST_TOKENS = 1500


def describe_cast(story: Story, number: int | None = None, *, with_ids: bool = False) -> str:
    """List the cast. With a chapter `number`, omit the members and names that later chapters introduce."""
    history = NameHistory(story, number or story.chapter_count)
    lines = []
    for member in story.cast.exclude(found_in__number__gt=history.number):
        name, *aliases = list_names(member, history)
        prefix = f"{format_cast_id(member.pk)}:" if with_ids else "-"
        also = f" (also {', '.join(aliases)})" if aliases else ""
        voice = f" Voice: {member.voice}" if member.voice else ""
        lines.append(f"{prefix} {name}{also}: {member.description}{voice}")
    return "\n".join(lines)


def list_names(member: CastMember, history: NameHistory) -> list[str]:
    return list(dict.fromkeys([history.choose_name(member), *history.list_aliases(member)]))


def describe_brief(chapter: Chapter) -> str:
    """Return `chapter.brief` with the name that its point-of-view character has by that chapter."""
    if not (chapter.point_of_view and (member := chapter.story.cast.filter(name=chapter.point_of_view).first())):
        return chapter.brief
    name = NameHistory(chapter.story, chapter.number).choose_name(member)
    return Chapter(plan=chapter.plan, point_of_view=name).brief


def describe_bible(story: Story, number: int | None = None) -> str:
    fields = {
        "Title": story.title,
        "Premise": story.premise,
        "Style": story.style,
        "Cast": (cast := describe_cast(story, number)) and f"\n{cast}",
        "Setting": story.setting,
        "Themes": story.themes,
    }
    return "\n".join(f"{label}: {text}" for label, text in fields.items() if text)
