"""The subprocess that runs Pygments for highlighting.py. It runs as a script, and imports nothing from the project.

Each line on stdin is the JSON value `[cpu_seconds, [[language, code], ...]]`. For each block, the worker prints its
HTML as one JSON string.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from functools import cache
from html import escape
from itertools import groupby, takewhile

MAX_HIGHLIGHTED_CHARACTERS = 20_000
# CPU time allowed past a request's budget. It covers loading a lexer, which takes up to 0.2 s.
KILL_GRACE_SECONDS = 0.3

# A token type that is not listed inherits the style of its parent type.
_TOKEN_TYPES_BY_STYLE = {
    "keyword": "Keyword Operator.Word Name.Tag Generic.Heading Generic.Subheading Comment.Preproc",
    "string": "Literal.String Generic.Inserted Comment.PreprocFile",
    "value": "Literal Keyword.Constant Name.Constant Name.Attribute Name.Variable",
    "name": "Name.Function Name.Class Name.Builtin Name.Decorator Name.Exception Keyword.Type",
    "comment": "Comment Generic.Prompt",
    "deleted": "Generic.Deleted",
}
CSS_CLASSES = {
    tuple(token_type.split(".")): f"code-{style}"
    for style, token_types in _TOKEN_TYPES_BY_STYLE.items()
    for token_type in token_types.split()
}


def serve_requests() -> None:
    for line in sys.stdin:
        cpu_seconds, blocks = json.loads(line)
        deadline = time.process_time() + cpu_seconds
        # The deadline is checked only between tokens. If one match overruns it, SIGPROF terminates this process.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds + KILL_GRACE_SECONDS)
        for language, code in blocks:
            html = _highlight_code(language, code, deadline) if time.process_time() < deadline else escape(code)
            print(json.dumps(html), flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)


def _highlight_code(language: str, code: str, deadline: float) -> str:
    """Return `code` as HTML. The part not reached by `deadline`, a `time.process_time()` value, stays plain."""
    from pygments.lexers import get_lexer_by_alias

    lexer = get_lexer_by_alias(language, startinline=True, handlecodeblocks=False)
    fragments, offset = [], 0
    # A lexer may raise any exception on malformed code.
    with suppress(Exception):
        tokens = lexer.get_tokens_unprocessed(code[:MAX_HIGHLIGHTED_CHARACTERS])
        tokens = takewhile(lambda _: time.process_time() < deadline, tokens)
        for css_class, group in groupby(tokens, lambda token: _get_css_class(token[1])):
            text = "".join(token_text for _, _, token_text in group)
            if not code.startswith(text, offset):  # Some lexers drop or repeat input that they cannot parse.
                break
            fragments.append(f'<span class="{css_class}">{escape(text)}</span>' if css_class else escape(text))
            offset += len(text)
    return "".join(fragments) + escape(code[offset:])


@cache
def _get_css_class(token_type: tuple[str, ...]) -> str:
    return CSS_CLASSES.get(token_type) or (_get_css_class(token_type[:-1]) if token_type else "")


if __name__ == "__main__":
    serve_requests()
