import re

import lxml.html
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryproject.core.formulas import TAGS
from memoryproject.core.markdown import needs_typesetting, render_markdown

FRAGMENTS = [
    *"<>&\"'\\{}^_$= x2",
    r"\text{",
    r"\frac",
    r"\href{//a.test}",
    "</math>",
    "<a href=x>",
    "&lt;b&gt;",
    r"\left(",
]


def render_html(text):
    return render_markdown(text, typesetting_seconds=60)


def extract_text(html):
    return lxml.html.fromstring(html).text_content().strip()


@pytest.mark.parametrize(
    ("text", "display"),
    [("So $x^2$.", "inline"), (r"So \( x^2 \).", "inline"), ("So $$x^2$$.", "block"), ("So\n\\[\nx^2\n\\]", "block")],
)
def test_all_delimiters_produce_mathml(text, display):
    assert re.search(f'<math display="{display}"[^>]*><mrow><msup><mi>x</mi><mn>2</mn></msup>', render_html(text))
    assert needs_typesetting(text)


@pytest.mark.parametrize("line_prefix", ["", "> ", "   "])
def test_formula_lines_are_not_parsed_as_heading_or_list(line_prefix):
    lines = ["\\[", "a", "=", "b", "- c", "\\]"]

    html = render_html("1. So\n" * (line_prefix == "   ") + "\n".join(line_prefix + line for line in lines))

    assert re.findall(r"<m[io]>(.*?)<", html) == ["a", "=", "b", "−", "c"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, text)
            for text in ["From $5 to $10.", "$5-$10", "US$5 or 6$", "$PATH:$HOME", r"$\def\a{x}\a$", "$x^$"]
        ),
        (r"\[OOC: back soon\]", "[OOC: back soon]"),
        (r"\$x$ and `$y$`", "$x$ and $y$"),
    ],
)
def test_non_formulas_stay_text(text, expected):
    assert "<math" not in render_html(text)
    assert extract_text(render_html(text)) == expected


def test_aligned_equations_become_rows():
    assert render_html(r"$$\begin{aligned} a &= b \\ &= c \end{aligned}$$").count("<mtr>") == 2


def test_formula_stays_source_without_time_budget():
    assert r">\(a_1 &lt; *b*\)</span>" in render_markdown(r"\(a_1 < *b*\)")


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_formula_cannot_inject_markup(latex):
    html = render_html(rf"\({latex} \text{{<a href=x>y</a>}}\)")

    elements = [*lxml.html.fromstring(html).iter()]
    assert {element.tag for element in elements} <= {*TAGS, "p", "span", "em", "strong"}
    assert not {"href", "style", "mathcolor"} & {name for element in elements for name in element.attrib}
