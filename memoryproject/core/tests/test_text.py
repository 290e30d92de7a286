import logging
import re
import sys

from hypothesis import given
from hypothesis import strategies as st

from memoryproject.core.logs import ContentFreeFormatter
from memoryproject.core.markdown import render_markdown
from memoryproject.core.prompts import escape_attribute, escape_tags

MARKUP = st.lists(
    st.sampled_from([*"<>[]()!`*\"'\n /|", "img", "script", "memory", "src=", "javascript:", "http://a.example/b"])
).map("".join)


@given(MARKUP)
def test_markdown_has_no_images_or_scripts(text):
    html = render_markdown(f"![{text}](http://a.example/{text}) {text}")

    assert not re.search(r"<(img|script)|href=\"javascript", html)


@given(MARKUP)
def test_escaped_prompt_text_has_no_tags(text):
    assert not re.search(r"</?\s*\w|<\|", escape_tags(text))
    assert not set(escape_attribute(text)) & set('">\n')


def test_escaping_preserves_comparison_operators():
    assert escape_tags("3 < 4 and x <= 5 <3") == "3 < 4 and x <= 5 <3"


def test_logged_exception_has_stack_but_no_message():
    secret = "".join(["Mi", "so"])
    try:
        raise ValueError(secret) from KeyError(secret)
    except ValueError:
        record = logging.LogRecord("test", logging.ERROR, "", 0, "Failed", (), sys.exc_info())

    log_output = ContentFreeFormatter().format(record)

    assert "ValueError" in log_output and "KeyError" in log_output and __file__ in log_output
    assert secret not in log_output
