"""Renders untrusted Markdown as sanitized HTML that loads no resources and runs no scripts."""

import time
from collections.abc import Sequence
from typing import Any

import nh3
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from . import formulas
from .highlighting import LANGUAGES, has_highlightable_code, highlight_blocks
from .highlighting_worker import CSS_CLASSES

_parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_parser.inline.ruler.before("escape", "formula", formulas.parse_inline_formula)
_parser.block.ruler.before("fence", "formula", formulas.parse_block_formula, {"alt": ["paragraph"]})
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"} | formulas.TAGS,
    attributes=nh3.ALLOWED_ATTRIBUTES | formulas.ATTRIBUTES | {"span": {"title"}},
    allowed_classes={"span": {*CSS_CLASSES.values(), "formula"}},
    url_schemes={"http", "https", "mailto"},
    set_tag_attribute_values={"a": {"target": "_blank"}, "pre": {"tabindex": "0"}},
)


def _render_image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    # Loading an image would leak to its host whatever a prompt injection put in the URL.
    image = tokens[index]
    return format_html('<a href="{}">Image: {}</a>', image.attrs["src"], image.content or "open")


def _render_fence(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    fence = tokens[index]
    return f"<pre><code>{fence.meta.get('html') or escape(fence.content)}</code></pre>\n"


def _render_formula(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, float]) -> str:
    source = tokens[index].content
    mathml = formulas.render_formula(source, env["deadline"])
    html = f'<span class="formula" title="{escape(source)}">{mathml}</span>'
    return f"<p>{html}</p>\n" if tokens[index].block else html


_parser.add_render_rule("formula", _render_formula)
_parser.add_render_rule("image", _render_image_as_link)
_parser.add_render_rule("fence", _render_fence)


def needs_typesetting(text: str) -> bool:
    """Return whether `text` has highlightable code or a formula, which are much slower to render than the rest."""
    return has_highlightable_code(text) or formulas.has_formula(text)


def render_markdown(text: str, typesetting_seconds: float = 0) -> SafeString:
    """Return `text` as HTML. Code highlighting and formulas each get `typesetting_seconds` of CPU time."""
    tokens = _parser.parse(text)
    fences = [token for token in tokens if token.type == "fence" and _get_language(token) in LANGUAGES]
    blocks = [(_get_language(fence), fence.content) for fence in fences]
    for fence, html in zip(fences, highlight_blocks(blocks, typesetting_seconds), strict=False):
        fence.meta["html"] = html
    env = {"deadline": time.thread_time() + typesetting_seconds}
    return mark_safe(_cleaner.clean(_parser.renderer.render(tokens, _parser.options, env)))


def _get_language(fence: Token) -> str:
    return next(iter(fence.info.lower().split()), "")
