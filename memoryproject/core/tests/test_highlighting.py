import re
from html import unescape

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryproject.core.highlighting import LANGUAGES, has_highlightable_code
from memoryproject.core.highlighting_worker import MAX_HIGHLIGHTED_CHARACTERS
from memoryproject.core.markdown import render_markdown

FRAGMENTS = [*"<>&\"'\\/*#{}()$=: \n", "é", "def", "</code>", "<script>", "<img src=x>", "&lt;", "<?php", "<<E"]


def render_fence(language, code):
    return render_markdown(f"~~~{language}\n{code}\n~~~", typesetting_seconds=60)


def extract_text(html):
    return unescape(re.sub(r"</?(pre|code|span)[^>]*>", "", html)).removesuffix("\n\n")


def test_only_supported_languages_are_highlighted():
    assert '<span class="code-keyword">def</span> <span class="code-name">go</span>' in render_fence(
        "Python x", "def go()"
    )
    assert "<span" not in render_fence("", "def go()") + render_fence("klingon", "def go()")
    assert has_highlightable_code("> ```` C++\n> int a;") and not has_highlightable_code("```\npython\n```")


def test_code_past_time_or_length_limit_stays_plain():
    code = "x = 1\n" * MAX_HIGHLIGHTED_CHARACTERS

    assert "<span" not in render_markdown("```python\nx = 1\n```")
    assert render_fence("python", code).count("<span") == MAX_HIGHLIGHTED_CHARACTERS // 6
    assert extract_text(render_fence("python", code)) == code


def find_worker():
    [worker] = [child for child in psutil.Process().children() if "highlighting_worker" in " ".join(child.cmdline())]
    return worker


def test_backtracking_lexer_is_killed_and_earlier_blocks_stay_highlighted():
    slow_code = "int f()" + " " * 19_000
    assert "<span" in render_fence("c", "int a;")
    worker = find_worker()

    html = render_markdown(f"~~~c\nint a;\n~~~\n~~~c\n{slow_code}\n~~~\n~~~c\nint b < 1;\n~~~", 0.02)

    assert not worker.is_running()
    first_block, slow_block, last_block = re.findall(r"<code>(.*?)\n</code>", html, re.DOTALL)
    assert "<span" in first_block
    assert (slow_block, last_block) == (slow_code, "int b &lt; 1;")
    assert "<span" in render_fence("c", "int a;")


def test_worker_killed_while_idle_is_replaced():
    assert "<span" in render_fence("c", "int a;")

    find_worker().kill()

    assert extract_text(render_fence("c", "int a;")) == "int a;"
    assert "<span" in render_fence("c", "int a;")


def test_every_language_loads():
    render_fence("c", "int a;")
    worker = find_worker()

    assert [name for name in LANGUAGES if extract_text(render_fence(name, "if (a < 1) b")) != "if (a < 1) b"] == []
    assert find_worker() == worker


@pytest.mark.parametrize("language", ["html", "php", "ruby", "console"])
@given(code=st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_highlighting_preserves_text(language, code):
    html = render_fence(language, code)

    assert set(re.findall(r"</?(\w*)", html)) <= {"pre", "code", "span"}
    assert extract_text(html) == code
