import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext


@pytest.fixture
def searchable_story(book):
    first = "The tide was out.\n\n* * *\n\nHe asked *very* gently. “It’s the\ntide,” said Zoë."
    book.request_data("post", "chapters", {"title": "Mud", "content": first})
    book.request_data("post", "chapters", {"content": f"{'Long ago. ' * 20}<b>TIDE</b> (灯台) {'And so on. ' * 20}"})
    return book


def request_search(book, query, **params):
    return book.send_request("get", "search", {"q": query, **params})


def test_result_has_chapter_paragraph_and_snippet(searchable_story):
    first, second, third = request_search(searchable_story, "tide").data["results"]

    assert first == {
        "chapter": 1,
        "title": "Mud",
        "paragraph": 1,
        "before": "The ",
        "match": "tide",
        "after": " was out.",
        "url": f"{searchable_story.page}/chapters/1#p1",
    }
    assert (second["paragraph"], third["title"], third["match"]) == (3, "Chapter 2", "TIDE")
    assert third["before"].startswith("…ago. Long") and third["after"].endswith("…")
    assert len(third["before"] + third["after"]) < 170


@pytest.mark.parametrize(
    "query", ["asked very gently", "asked *very*", " IT'S  the tide ", '"It', "ZOË", "Zoe\u0308", "(灯", "台"]
)
def test_search_normalizes_case_quotes_and_emphasis(searchable_story, query):
    assert request_search(searchable_story, query).data["count"] == 1


@pytest.mark.parametrize("query", [".*e", "%", "*", "[", "out. He"])
def test_special_characters_are_matched_literally(searchable_story, query):
    assert request_search(searchable_story, query).data["results"] == []


@pytest.mark.parametrize("query", ["", "a\0", "a" * 201])
def test_invalid_query_returns_400(searchable_story, pages, query):
    assert request_search(searchable_story, query).status_code == 400
    assert pages.get(f"{searchable_story.page}/search", {"q": query}).status_code == (400 if len(query) > 200 else 200)


def test_results_are_paginated(searchable_story):
    first = request_search(searchable_story, "tide", limit=2).data
    second = searchable_story.api.get(first["next"]).data

    assert [[result["chapter"] for result in page["results"]] for page in (first, second)] == [[1, 1], [2]]
    assert second["next"] is None


def test_search_page_escapes_html_and_uses_constant_queries(searchable_story, pages):
    def fetch_page():
        with CaptureQueriesContext(connection) as queries:
            return pages.get(f"{searchable_story.page}/search", {"q": "tide"}).text, len(queries)

    text, count = fetch_page()
    assert "3 places" in text and "&lt;b&gt;<mark>TIDE</mark>&lt;/b&gt;" in text
    searchable_story.request_data("post", "chapters", {"content": "The tide again."})

    text, later_count = fetch_page()
    assert "4 places" in text and later_count == count
