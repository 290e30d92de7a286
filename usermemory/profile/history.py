"""Formatting audit rows for display."""

import re
from difflib import SequenceMatcher
from typing import Any

from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from .models import Change, Item
from .rendering import format_label


def format_state(state: dict[str, Any] | None) -> str | None:
    if not state:
        return None
    until = f" (until {state['expires_at'][:10]})" if state["expires_at"] else ""
    return format_label(Item(**state)) + until


def render_diff(change: Change) -> SafeString:
    """Return a word-level HTML diff of `change`, in <del> and <ins> elements."""
    old_words = re.findall(r"\s+|\S+", format_state(change.before) or "")
    new_words = re.findall(r"\s+|\S+", format_state(change.after) or "")
    pieces = []
    matcher = SequenceMatcher(str.isspace, old_words, new_words)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old_words[old_start:old_end]), "".join(new_words[new_start:new_end])
        if operation == "equal":
            pieces.append(removed)
            continue
        marked = [(tag, text) for tag, text in [("del", removed), ("ins", added)] if text]
        pieces.append(format_html_join(" ", "<{0}>{1}</{0}>", marked))
    return format_html_join("", "{}", ([piece] for piece in pieces))
