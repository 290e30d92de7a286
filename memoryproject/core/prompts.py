"""Renders the templates in an app's prompts/ directory, without HTML escaping."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine, Library, Template

register = Library()

_TAG_START_PATTERN = re.compile(r"<(?=\s*/?\s*[^\W\d]|\|)")


@register.filter("quoted")
def escape_tags(text: object) -> str:
    """Escape untrusted `text` so that it cannot open or close a tag in a prompt."""
    return _TAG_START_PATTERN.sub("&lt;", str(text))


@register.filter("attribute")
def escape_attribute(text: object) -> str:
    """Escape untrusted `text` for a double-quoted attribute of a prompt tag."""
    return " ".join(escape_tags(text).replace('"', "'").replace(">", "&gt;").split())


def render_prompt(path: Path, **context: Any) -> str:
    return _load_template(path).render(Context(context, autoescape=False)).strip()


@cache
def _load_template(path: Path) -> Template:
    return Engine(builtins=[__name__]).from_string(path.read_text(encoding="utf-8"))
