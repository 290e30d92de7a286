"""Generate the bible and the outline from the premise or from the existing chapters."""

import re

from memoryproject.llm.routing import resolve_model

from ..bible import describe_bible, describe_cast
from ..ledger.names import fold_text
from ..ledger.recording import clean_text
from ..ledger.threads import build_threads
from ..models import MAX_NAME_LENGTH, MAX_NOTES_LENGTH, CastMember, Chapter, Story
from ..prompts.fitting import truncate_text
from ..prompts.outputs import Bible, Outline
from ..queries import build_feedback_instructions, load_cast_index, load_records
from .context import SaveCallback, StepContext

OUTLINE_BATCH_SIZE = 12
MAX_RECAP_TOKENS = 12_000
# Stripped from titles, because numbers change when chapters move.
_CHAPTER_NUMBER_PREFIX = re.compile(r"\A\s*chapter \d+[\s.:–—-]*", re.IGNORECASE)
# Small models return placeholders such as <NAME>.
_PLACEHOLDER = re.compile(r"[<\[{].*[>\]}]")


def write_bible(context: StepContext) -> SaveCallback:
    story = context.story
    sample = story.chapters.filter_published().values_list("content", flat=True).last() or ""
    existing_bible = "\n".join(filter(None, [story.setting, story.themes, story.style, describe_cast(story)]))
    texts = {
        "premise": story.premise,
        "existing_bible": existing_bible,
        "recap": _build_recap(story),
        "sample": truncate_text(sample, 1500),
    }
    bible, _ = context.request_output(resolve_model("writer"), Bible, 3000, texts, title=story.title)

    def save_result(story: Story) -> None:
        # Keep the fields that the user has filled in.
        for name in ("setting", "themes", "style"):
            setattr(story, name, getattr(story, name) or getattr(bible, name).strip()[:MAX_NOTES_LENGTH])
        story.has_bible = True
        cast = load_cast_index(story)
        for character in [] if story.imported else bible.cast:
            names = [name for name in [character.name, *character.aliases] if not _PLACEHOLDER.fullmatch(name.strip())]
            if names and fold_text(name := clean_text(names[0], MAX_NAME_LENGTH)) and not cast.find_exact(name):
                aliases = [clean_text(alias, MAX_NAME_LENGTH) for alias in names[1:11]]
                aliases = [alias for alias in aliases if fold_text(alias) not in ("", fold_text(name), *cast.names)]
                cast.add_member(name, aliases)
                CastMember.objects.create(
                    story=story,
                    name=name,
                    aliases=aliases,
                    description=clean_text(character.description),
                    voice=clean_text(character.voice),
                )

    return save_result


def write_outline(context: StepContext) -> SaveCallback:
    story = context.story
    first_number = story.chapters.count() + 1
    last_number = min(first_number + OUTLINE_BATCH_SIZE - 1, story.chapter_count)
    threads = "\n".join(
        thread.format_summary() for thread in reversed(build_threads(load_records(story))) if thread.is_open
    )
    texts = {"bible": describe_bible(story), "recap": _build_recap(story), "threads": truncate_text(threads, 3000)}
    texts["correction"] = build_feedback_instructions(story, first_number)["correction"]
    chapter_count = None if story.open_ended else story.chapter_count
    variables = {"first_number": first_number, "last_number": last_number, "chapter_count": chapter_count}
    outline, _ = context.request_output(resolve_model("writer"), Outline, 4000, texts, **variables)

    def save_result(story: Story) -> None:
        numbers = range(story.chapters.count() + 1, story.chapter_count + 1)
        Chapter.objects.bulk_create(
            Chapter(
                story=story,
                number=number,
                title=clean_text(_CHAPTER_NUMBER_PREFIX.sub("", chapter_plan.title), MAX_NAME_LENGTH),
                plan=clean_text(chapter_plan.plan),
                point_of_view=clean_text(chapter_plan.point_of_view, MAX_NAME_LENGTH),
                has_generated_plan=True,
            )
            for number, chapter_plan in zip(numbers, outline.chapters, strict=False)
        )

    return save_result


def _build_recap(story: Story) -> str:
    summaries = {record.number: record.entry.summary for record in load_records(story)}
    rows = story.chapters.values_list("number", "title", "plan")
    lines = (f"{number}. {title}: {summaries.get(number) or plan}" for number, title, plan in rows)
    return truncate_text("\n".join(lines), MAX_RECAP_TOKENS, from_end=True)
