"""Parse and render chapter text: paragraphs separated by blank lines, with a subset of Markdown."""

import re

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml

from memoryproject.core.text import sanitize_text

# Lists, code and links are disabled: in fiction, a line that starts with a dash or an indent is prose.
markdown_parser = MarkdownIt("zero", {"breaks": True, "xhtmlOut": True}).enable(
    ["emphasis", "escape", "newline", "heading", "hr", "blockquote"]
)
_CJK_RANGES = "\u3040-\u30ff\u4e00-\u9fff"
_HEADING = re.compile(r"\A\s*(#{1,3} [^\n]*|\**chapter [\w-]+(?: ?[:.–—-] [^\n]{0,80})?\**)\n", re.IGNORECASE)
_PROMPT_MARKUP = re.compile(
    r"</?(chapter_\w+|character_continuity|story_bible|(previous|this)_chapter|callback_bank|unresolved_tensions"
    r"|codex|earlier_passages|passage|text_before|text_after|selection)>"
)
MAX_OVERLAP_LENGTH = 400


def normalize_text(text: str) -> str:
    return sanitize_text(text).replace("\r\n", "\n").replace("\r", "\n").strip()


def split_paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in re.split(r"\n\s*\n", text) if paragraph.strip()]


def count_words(text: str) -> int:
    return len(text.split()) + (0 if text.isascii() else len(re.findall(f"[{_CJK_RANGES}]", text)) // 2)


def render_html(text: str) -> SafeString:
    return mark_safe("".join(map(_render_paragraph, split_paragraphs(text))))


def _render_paragraph(text: str) -> str:
    return f"<p>{escapeHtml(text.rstrip())}</p>\n" if is_plain(text) else markdown_parser.render(text)


def is_plain(paragraph: str) -> bool:
    """Return whether `paragraph` is one line without markup. Skipping the parser for these speeds up exports."""
    return paragraph[0] not in " \t#>-" and not any(mark in paragraph for mark in "*_\\\n")


def finalize_draft(draft: str) -> str:
    """Remove a leading chapter heading, and separate paragraphs with blank lines if `draft` has none."""
    text = _HEADING.sub("", normalize_text(draft)).strip()
    return text if "\n\n" in text else text.replace("\n", "\n\n")


def contains_prompt_markup(draft: str) -> bool:
    return bool(_PROMPT_MARKUP.search(draft))


def trim_partial_word(draft: str) -> str:
    """Remove the last word of an interrupted draft, because it may be incomplete."""
    match = re.search(r"\s\w{1,30}\Z", draft[-32:])
    return draft[: -len(match[0])] if match else draft


def append_continuation(draft: str, continuation: str) -> str:
    """Append `continuation` to `draft`, removing any overlap. Models often repeat the last words first."""
    head, tail = draft.rstrip(), continuation.lstrip()
    if not head or not tail:
        return draft or continuation
    for overlap in range(min(len(head), len(tail), MAX_OVERLAP_LENGTH), 11, -1):
        if head.endswith(tail[:overlap]):
            return head + tail[overlap:]
    needs_no_space = (
        draft[-1].isspace() or continuation[0].isspace() or re.match(f"[{_CJK_RANGES}.,;:!?”]", continuation)
    )
    return draft + continuation if needs_no_space else f"{draft} {continuation}"


def has_sentence_ending(text: str) -> bool:
    return text.rstrip().rstrip("*_\"'”’»)」").endswith(tuple(".!?…。！？"))
