import pytest

from stories.models import LedgerEntry

from .mock_responses import build_character_notes, build_detail, build_notes, find_cast_id
from .test_ledger import serialize_all_rows
from .test_threads import FINAL_STATE, get_state

TEXTS = [
    "Ada kept the brass key.\n\nShe was nineteen that spring.",
    "Ada gave the brass key to Bo.\n\nThe mill burned.",
]
FIRST_NOTES = build_notes(
    characters=[build_character_notes("Ada")],
    codex=[
        build_detail("brass key", "holder", "Ada", "ada kept the BRASS key"),
        build_detail("Ada", "age", "19", "She was nineteen that spring.", "person"),
        build_detail("dragon", "colour", "red", "The dragon was red."),
    ],
)
SECOND_NOTES = build_notes(
    codex=[
        build_detail("Brass Key", "Holder", "Bo", "Ada gave the brass key to Bo."),
        build_detail("mill", "state", "burned", "The mill burned.", "place"),
    ]
)


@pytest.fixture
def codex_story(book):
    book.model.queue_output("LedgerNotes", FIRST_NOTES, SECOND_NOTES)
    book.add_chapters(*TEXTS)
    return book


def get_values(book, query=""):
    return {entry["name"]: [detail["value"] for detail in entry["details"]] for entry in book.get(f"codex{query}")}


def get_entry_id(book, name):
    return next(entry["id"] for entry in book.get("codex") if entry["name"] == name)


def read_again(book, number, notes):
    book.model.queue_output("LedgerNotes", notes)
    book.request_data("post", f"chapters/{number}/ledger")
    book.worker.run()


def test_codex_has_verified_details_as_of_any_chapter(codex_story, pages):
    book, key_id = codex_story, get_entry_id(codex_story, "brass key")

    assert get_values(book, "?chapter=1") == {"brass key": ["Ada"], "Ada": ["19"]}
    assert get_values(book) == {"brass key": ["Bo"], "Ada": ["19"], "mill": ["burned"]}
    history = [(detail["chapter"], detail["quote"]) for detail in book.get(f"codex/{key_id}/details")]
    assert history == [(1, "Ada kept the brass key"), (2, "Ada gave the brass key to Bo.")]
    assert [mention["chapter"] for mention in book.get(f"codex/{key_id}/mentions")] == [1, 2]
    assert f"E{key_id} object: brass key | holder: Ada" in book.get_last_request("LedgerNotes").text
    early_page, late_page = (pages.get(f"{book.page}/codex/{key_id}?chapter={number}").text for number in (1, 2))
    assert "1 mention<" in early_page and "to Bo" in late_page and "to Bo" not in early_page


def test_edit_rebuilds_details_and_delete_leaves_no_trace(codex_story):
    book, key_id = codex_story, get_entry_id(codex_story, "brass key")
    book.model.queue_output(
        "LedgerNotes", build_notes(codex=[build_detail(f"E{key_id}", "holder", "Cy", "Cy stole it")])
    )

    book.request_data("patch", "chapters/2", {"content": "Cy stole it."})
    assert get_values(book) == {"brass key": ["Ada"], "Ada": ["19"]}
    book.worker.run()
    assert get_values(book) == {"brass key": ["Cy"], "Ada": ["19"]}

    assert "nineteen" in serialize_all_rows()
    book.request_data("delete", "chapters/1")
    assert get_values(book) == {"brass key": ["Cy"]} and "nineteen" not in serialize_all_rows()


def test_corrections_removals_and_merges_survive_rebuild(codex_story, pages):
    book, details = codex_story, {detail["value"]: detail["id"] for detail in codex_story.get("details")}
    pages.post(f"{book.page}/codex/details/{details['19']}", {"attribute": "years", "value": "20", "number": 1})
    book.request_data("delete", f"details/{details['Bo']}")
    pages.post(f"{book.page}/codex/new", {"name": "Old Mill", "kind": "place", "description": "On the east bank."})
    book.request_data("post", f"codex/{get_entry_id(book, 'mill')}/merge", {"into": get_entry_id(book, "Old Mill")})

    read_again(book, 1, FIRST_NOTES)
    read_again(book, 2, SECOND_NOTES)

    assert get_values(book) == {"brass key": ["Ada"], "Ada": ["20"], "Old Mill": ["burned"]}
    assert book.send_request("post", "codex", {"name": "old mill"}).data["code"] == "duplicate_codex_entry"


def test_user_details_follow_their_text_through_split_and_merge(codex_story):
    book, path = codex_story, f"codex/{get_entry_id(codex_story, 'Ada')}/details"
    book.model.queue_output("LedgerNotes", lambda request: build_notes())
    for attribute, quote in [("first", "kept the brass key"), ("second", "that spring"), ("unquoted", "")]:
        book.request_data("post", path, {"attribute": attribute, "value": "yes", "chapter": 1, "quote": quote})
    invalid_detail = {"attribute": "x", "value": "y", "chapter": 2, "quote": "that spring"}
    assert book.send_request("post", path, invalid_detail).data["code"] == "quote_not_found"

    book.request_data("post", "chapters/1/split", {"paragraph": 2})
    assert [detail["chapter"] for detail in book.get(path)] == [1, 2, 2]
    book.request_data("post", "chapters/1/merge")
    assert [(detail["chapter"], detail["quote"]) for detail in book.get(path)][1:] == [(1, "that spring"), (1, "")]


def test_person_entry_follows_cast_merge(codex_story):
    book = codex_story
    book.request_data("post", "cast", {"name": "Bo"})
    book.model.queue_output(
        "LedgerNotes",
        lambda request: build_notes(codex=[build_detail(find_cast_id(request, "Bo"), "hair", "red", "Bo is red")]),
    )
    book.add_chapters("Bo is red-haired.")

    book.request_data("post", f"cast/{book.get_member_id('Bo')}/merge", {"into": book.get_member_id("Ada")})

    assert get_values(book)["Ada"] == ["19", "red"] and "Bo" not in get_values(book)


def test_story_of_release_0_1_0_gains_codex_and_keeps_threads_and_corrections(story_with_threads, pages):
    book = story_with_threads
    book.request_data("patch", "chapters/1/ledger", {"summary": "Corrected."})
    LedgerEntry.objects.update(has_codex=False)
    assert "3 chapters were read before" in pages.get(f"{book.page}/codex").text
    detail = build_detail("boats", "count", "one short", "came up one short both times")
    book.model.queue_output("LedgerNotes", lambda request: build_notes(codex=[detail]))

    book.request_data("post", "codex/build")
    book.worker.run()

    assert (get_values(book), book.get("codex/build")["chapters"]) == ({"boats": ["one short"]}, 0)
    assert (get_state(book, 3), book.get("chapters/1/ledger")["summary"]) == (FINAL_STATE, "Corrected.")


def test_correction_does_not_suppress_later_change_in_same_chapter(codex_story):
    book, path = codex_story, f"codex/{get_entry_id(codex_story, 'brass key')}/details"
    book.request_data("patch", f"details/{book.get(path)[0]['id']}", {"value": "Ada, in secret"})
    book.model.queue_output("LedgerNotes", build_notes(codex=FIRST_NOTES["codex"] + SECOND_NOTES["codex"]))

    book.request_data("post", "chapters/1/merge")
    book.worker.run()

    assert [detail["value"] for detail in book.get(path)] == ["Ada, in secret", "Bo"]


def test_corrected_name_of_person_survives_rebuild(codex_story):
    book = codex_story
    book.request_data("patch", f"codex/{get_entry_id(book, 'Ada')}", {"name": "Ada Pike"})
    newcomer = {"name": "Ada", "aliases": [], "description": "A miller."}

    for _ in range(2):
        read_again(book, 2, SECOND_NOTES | {"characters": [build_character_notes("Ada")]})
        read_again(book, 1, FIRST_NOTES | {"new_cast": [newcomer]})

    assert get_values(book)["Ada Pike"] == ["19"]


def test_relative_named_by_shared_alias_gets_own_entry(book):
    def build_person_notes(name, aliases, age):
        detail = build_detail(name, "age", age, f"{name} was {age}.", "person")
        return build_notes(new_cast=[{"name": name, "aliases": aliases, "description": "A servant."}], codex=[detail])

    book.model.queue_output(
        "LedgerNotes", build_person_notes("Mrs. Pike", ["Pike"], "forty"), build_person_notes("Pike", [], "sixty")
    )

    book.add_chapters("Mrs. Pike was forty.", "Pike was sixty.")

    assert get_values(book) == {"Mrs. Pike": ["forty"], "Pike": ["sixty"]}
