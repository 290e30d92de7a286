"""Converts LaTeX formulas in Markdown to MathML, which browsers render without JavaScript."""

import re
import time
from html import escape, unescape
from xml.etree.ElementTree import tostring

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

MAX_FORMULA_CHARACTERS = 1000
TAGS = set(
    """
    math menclose mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd
    mtext mtr munder munderover
    """.split()  # noqa: SIM905
)
# Attributes for colours, offsets and links are not allowed.
_STYLE_ATTRIBUTES = {"accent", "columnalign", "displaystyle", "form", "linethickness", "mathvariant", "stretchy"}
ATTRIBUTES = dict.fromkeys(TAGS, _STYLE_ATTRIBUTES) | {"math": {"display", "tabindex"}, "mspace": {"width"}}

_FORMULA_PATTERN = re.compile(
    rf"""
    \$\$ (?P<dollars>[^$]{{1,{MAX_FORMULA_CHARACTERS}}}+) \$\$
    | \\\[ (?P<brackets>(?:[^\\]|\\[^][]){{1,{MAX_FORMULA_CHARACTERS}}}+) \\\]
    | \\\( (?P<parentheses>(?:[^\\]|\\[^()]){{1,{MAX_FORMULA_CHARACTERS}}}+) \\\)
    | (?<![\w$]) \$ (?!\s) (?P<dollar>[^$`\n]{{1,{MAX_FORMULA_CHARACTERS}}}+) (?<!\s) \$ (?!\w)
    """,
    re.VERBOSE,
)
# Escaped brackets are also how Markdown writes "[OOC: an aside]".
_MATH_SYNTAX_PATTERN = re.compile(r"\\[a-zA-Z]|[=^_<>+]")
# Macro definitions can expand exponentially.
_MACRO_DEFINITION_PATTERN = re.compile(r"\\(?:def|(?:re)?new(?:command|environment)|DeclareMathOperator)")


def has_formula(markdown: str) -> bool:
    return any(map(_is_formula, _FORMULA_PATTERN.finditer(markdown)))


def parse_inline_formula(state: StateInline, silent: bool) -> bool:
    if not (match := _match_formula(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("formula", "math", 0).content = match[0]
    state.pos = match.end()
    return True


def parse_block_formula(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Parse a display formula that occupies whole lines, which could otherwise be parsed as a list or a heading."""
    start = state.bMarks[line] + state.tShift[line]
    match = _match_formula(state.src, start, state.eMarks[end_line - 1])
    if not match or not _is_display_math(match) or state.is_code_block(line):
        return False
    last_line = line + match[0].count("\n")
    if state.src[match.end() : state.eMarks[last_line]].strip():
        return False
    if not silent:
        state.push("formula", "math", 0).content = state.getLines(line, last_line + 1, state.blkIndent, False).strip()
        state.line = last_line + 1
    return True


def render_formula(formula: str, deadline: float) -> str:
    """Return MathML, or the escaped source if `formula` is invalid or `time.thread_time()` has passed `deadline`."""
    match = _FORMULA_PATTERN.fullmatch(formula)
    if not match or time.thread_time() >= deadline or _MACRO_DEFINITION_PATTERN.search(formula):
        return escape(formula)
    from latex2mathml.converter import convert_to_element

    latex = match[match.lastindex or 0].replace("{aligned}", "{align*}")  # latex2mathml lacks `aligned`.
    try:
        tree = convert_to_element(latex, display="block" if _is_display_math(match) else "inline")
        if _is_display_math(match):  # A wide formula scrolls, so it must be focusable.
            tree.set("tabindex", "0")
        # latex2mathml writes symbols as entities. Its own serializer unescapes all text, which would allow markup.
        for element in tree.iter():
            element.text = element.text and unescape(element.text)
        return tostring(tree, "unicode", short_empty_elements=False)
    except Exception:  # latex2mathml's errors have no common base class.
        return escape(formula)


def _match_formula(text: str, start: int, stop: int) -> re.Match[str] | None:
    match = _FORMULA_PATTERN.match(text, start, stop)
    return match if match and _is_formula(match) else None


def _is_formula(match: re.Match[str]) -> bool:
    return match["brackets"] is None or bool(_MATH_SYNTAX_PATTERN.search(match["brackets"]))


def _is_display_math(match: re.Match[str]) -> bool:
    return match.lastgroup in ("dollars", "brackets")
