"""A form from a second tab cannot revert the first tab's edit, or act on another chapter."""

import pytest
from django.urls import reverse

from memoryproject.core.revisions import REVISION_HEADER
from memoryproject.llm.models import Connection
from stories.models import Chapter, LedgerEntry, Story
from tests.support.account import PopulatedAccount, find_marker_locations
from tests.support.forms import find_form, open_form
from tests.support.routes import collect_ids
from tests.support.users import create_page_client


def list_edit_forms(ids, summary_chat_id):
    """Return (page URL, form action or None, text field) for each edit form."""
    story, chat, character = [ids["stories"]], [ids["chats"]], [ids["characters"]]
    own_pages = [
        ("edit_character", character, "description"),
        ("edit_lorebook", [ids["lorebooks"]], "name"),
        ("lore_entry", [ids["lorebooks"], ids["entries"]], "content"),
        ("persona", [ids["personas"]], "description"),
        ("preset", [ids["presets"]], "name"),
        ("connection", [ids["connections"]], "name"),
        ("chat_settings", chat, "note"),
        ("rename_chat", chat, "title"),
        ("edit_message", [ids["messages"]], "content"),
        ("edit_profile_item", [ids["profile"]], "value"),
        ("account", [], "first_name"),
        ("story_edit_bible", story, "premise"),
        ("story_edit_member", [*story, ids["cast"]], "description"),
        ("story_edit_plan", [*story, 1], "plan"),
        ("story_edit_chapter", [*story, 1], "content"),
    ]
    return [
        (
            reverse("chat_summary", args=[summary_chat_id]),
            reverse("edit_summary_part", args=[ids["summary-parts"]]),
            "content",
        ),
        (reverse("fact", args=[ids["facts"]]) + "/edit", None, "content"),
        (reverse("diary_entry", args=[ids["diary"]]) + "/edit", None, "content"),
        *[(reverse(name, args=args), None, field) for name, args, field in own_pages],
    ]


def test_each_edit_form_refuses_a_stale_revision_and_keeps_the_text(staff, worker, model, settings, subtests):
    settings.RECALL_EMBEDDER = ""
    account, client = PopulatedAccount(staff, worker, model, "quokka"), create_page_client(staff)
    provider = Connection.objects.create(name="Local", kind="ollama", url=model.env["ANTHROPIC_BASE_URL"])
    edit_forms = list_edit_forms(collect_ids(account) | {"connections": provider.pk}, account.chat.id)

    for index, (url, action, field) in enumerate(edit_forms):
        with subtests.test(url):
            first_text, second_text = f"first{index}tab", f"second{index}tab"
            first_tab, second_tab = open_form(client, url, action), open_form(client, url, action)
            first_tab.submit(**{field: first_text})
            assert find_marker_locations(first_text)

            refused = second_tab.submit(**{field: second_text})

            assert "changed elsewhere" in refused.text
            assert not find_marker_locations(second_text)
            if second_tab.is_htmx:
                assert (refused.status_code, refused.json()["code"]) == (409, "stale_form")
                second_tab.submit(**{field: second_text, "revision": refused[REVISION_HEADER]})
            else:
                find_form(refused).submit()
            assert find_marker_locations(second_text)


@pytest.fixture
def story(user):
    story = Story.objects.create(owner=user, title="Tides", chapter_count=4, imported=True)
    for number, title in enumerate("ABCD", 1):
        content = f"{title} starts.\n\n{title} ends."
        Chapter.objects.create(story=story, number=number, title=title, content=content, published=True)
    return story


def open_chapter_form(pages, story, number, action):
    url = f"/stories/{story.pk}/chapters/{number}/{action}"
    return open_form(pages, f"/stories/{story.pk}" if action in ("delete", "merge") else url, url)


def list_titles(story):
    return "".join(title or "+" for title in story.chapters.values_list("title", flat=True))


@pytest.mark.parametrize(
    ("action", "values", "expected_titles"),
    [("delete", {}, "AD"), ("merge", {}, "AC"), ("split", {"paragraph": 2}, "AC+D"), ("edit", {"title": "X"}, "AXD")],
)
def test_form_acts_on_its_chapter_after_renumbering(pages, story, action, values, expected_titles):
    form = open_chapter_form(pages, story, 3, action)
    open_chapter_form(pages, story, 1, "merge").submit()
    assert list_titles(story) == "ACD"

    assert form.submit(**values).status_code == 302

    assert list_titles(story) == expected_titles


@pytest.mark.parametrize("action", ["delete", "merge", "split", "move", "edit"])
def test_form_of_a_merged_chapter_is_refused_with_its_text(pages, story, action):
    form = open_chapter_form(pages, story, 2, action)
    open_chapter_form(pages, story, 1, "merge").submit()

    response = form.submit(content="An hour of <typing>.", paragraph=2, to=1)

    assert response.status_code == 404
    assert "merged into another" in response.text and "An hour of &lt;typing&gt;." in response.text
    assert list_titles(story) == "ACD"


@pytest.mark.parametrize(("action", "edited_number"), [("delete", 2), ("split", 2), ("merge", 2), ("merge", 3)])
def test_button_is_refused_after_its_text_changed(pages, story, action, edited_number):
    form = open_chapter_form(pages, story, 2, action)
    open_chapter_form(pages, story, edited_number, "edit").submit(content="New start.\n\nNew end.")

    assert form.submit(paragraph=2).status_code == 409
    assert list_titles(story) == "ABCD"


def test_move_is_applied_once_and_refused_from_a_stale_tab(pages, story):
    form, stale_form = (open_chapter_form(pages, story, number, "move") for number in (1, 2))

    assert [form.submit(to=3).status_code for _ in range(2)] == [302, 302]
    assert stale_form.submit(to=4).status_code == 409

    assert list_titles(story) == "BCAD"


def test_new_chapter_does_not_overwrite_one_written_in_another_tab(pages, story):
    first_tab, second_tab = (open_chapter_form(pages, story, 5, "edit") for _ in range(2))
    first_tab.submit(content="From the first tab.")

    refused = second_tab.submit(content="From the second tab.")

    assert find_form(refused).values["content"] == ["From the second tab."]
    assert story.chapters.get(number=5).content == "From the first tab."


def test_stale_checkpoint_keeps_the_other_note(pages, story):
    Story.objects.update(imported=False)
    action = reverse("story_checkpoint", args=[story.pk, 4])
    for chapter in story.chapters.all():
        LedgerEntry.objects.create(chapter=chapter, data={"summary": chapter.title}, complete=True)
    first_tab, second_tab = (open_form(pages, story.get_absolute_url(), action) for _ in range(2))
    first_tab.submit(note="Slower.")

    refused = second_tab.submit(note="Faster.")

    assert refused.status_code == 409 and "Faster." in refused.text
    assert story.chapters.get(number=4).feedback.note == "Slower."
