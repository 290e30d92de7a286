import pytest

from stories.ledger.names import CastIndex

from .mock_responses import build_character_notes, build_notes, build_shift, find_cast_id
from .test_talk import create_member_card


@pytest.mark.parametrize(
    ("reference", "member"),
    [("P1", "Zoë Lark"), ("P2 (Tom)", "Tom Lark"), ("zoe lark", "Zoë Lark"), ("tommy", "Tom Lark")]
    + [("Tom Lark / Tommy", "Tom Lark"), ("Tom Lark / Zoë Lark", None)]
    + [(reference, None) for reference in ["P3", "Zoë", "Lark", "Dr. Lark", "Dr. Zoe Lark", "the twin", ""]],
)
def test_only_id_or_exact_name_resolves(reference, member):
    cast = CastIndex([(1, "Zoë Lark", ["the twin"], False), (2, "Tom Lark", ["Tommy", "the twin"], False)])

    assert cast.resolve_reference(reference) == member


@pytest.mark.parametrize("is_declared", [True, False])
def test_relatives_of_cast_member_do_not_get_her_secrets(book, is_declared):
    relatives = ["Captain Pike", "Dr. Pike", "Pike"]
    book.request_data("post", "cast", {"name": "Ada Pike"})

    def build_response(request):
        ada = find_cast_id(request, "Ada Pike")
        return build_notes(
            new_cast=[{"name": name, "aliases": [], "description": ""} for name in relatives if is_declared],
            characters=[
                build_character_notes(ada, private_thoughts=f"{ada} will run"),
                *map(build_character_notes, relatives),
            ],
            new_secrets=[{"secret": "The will is forged", "known_by": [ada]}],
        )

    book.model.queue_output("LedgerNotes", build_response)
    book.add_chapters("Ada hid the will from Captain Pike and Dr. Pike.")

    assert set(book.get("chapters/1/ledger")["characters"]) == {"Ada Pike", *relatives}
    assert all(text in create_member_card(book, "Ada Pike", 1) for text in ["is forged", "Ada Pike will run"])
    assert not any("forged" in create_member_card(book, name, 1) for name in relatives)


def test_renaming_member_updates_ledger(story_with_threads):
    story_with_threads.request_data(
        "patch", f"cast/{story_with_threads.get_member_id('Wren Okafor')}", {"name": "Robin Okafor"}
    )

    assert "Robin Okafor" in story_with_threads.get("chapters/1/ledger")["characters"]
    assert story_with_threads.get("chapters/2/ledger")["secrets"][0]["known_by"] == ["Robin Okafor"]
    assert story_with_threads.send_request("post", "cast", {"name": "ines varga"}).status_code == 400


def test_characters_with_same_surname_stay_separate(book):
    people = [
        build_character_notes("Mrs. Pike", private_thoughts="My brother is the convict"),
        build_character_notes("Pike", emotional_state="calm"),
    ]
    secret = {"secret": "The will is forged", "known_by": ["Pike"]}
    book.model.queue_output("LedgerNotes", build_notes(characters=people, new_secrets=[secret]))

    book.request_data("post", "chapters", {"content": "Mrs. Pike wept, and Pike polished the silver."})
    book.worker.run()

    entry = book.get("chapters/1/ledger")
    assert (set(entry["characters"]), entry["secrets"][0]["known_by"]) == ({"Mrs. Pike", "Pike"}, ["Pike"])


def test_husband_in_later_chapter_is_not_merged_with_wife(book):
    wife = {"name": "Mrs. Pike", "aliases": ["Pike"], "description": "The housekeeper."}
    husband = {"name": "Pike", "aliases": [], "description": "The butler."}
    book.model.queue_output(
        "LedgerNotes",
        build_notes(new_cast=[wife]),
        build_notes(new_cast=[husband], characters=[build_character_notes("Pike")]),
    )

    for content in ["Mrs. Pike wept.", "Pike polished the silver."]:
        book.request_data("post", "chapters", {"content": content})
        book.worker.run()

    assert list(book.get("chapters/2/ledger")["characters"]) == ["Pike"]


def test_merging_members_preserves_ledger_data(book, pages):
    duplicates = [
        build_character_notes("Wren", emotional_state="afraid", new_knowledge=["The rope was cut"]),
        build_character_notes("The Stowaway", new_knowledge=["The hold is dry"]),
        build_character_notes("The Girl"),
    ]
    book.model.queue_output("LedgerNotes", build_notes(characters=duplicates))
    book.request_data("post", "chapters", {"content": "Wren, the stowaway, the girl."})
    book.worker.run()
    wren = book.get_member_id("Wren")
    assert book.send_request("post", f"cast/{wren}/merge", {"into": wren}).status_code == 400

    book.request_data("post", f"cast/{book.get_member_id('The Stowaway')}/merge", {"into": wren})
    pages.post(f"{book.page}/bible/cast/{book.get_member_id('The Girl')}/merge", {"into": wren})

    [(name, experience)] = book.get("chapters/1/ledger")["characters"].items()
    assert (name, experience["emotional_state"], len(experience["new_knowledge"])) == ("Wren", "afraid", 2)
    assert [member["aliases"] for member in book.get("cast")] == [["The Girl", "The Stowaway"]]


@pytest.mark.parametrize(
    ("first_name", "later_name", "later_word"),
    [("The Stranger", "Lord Edmund Vane", "Edmund"), ("Nell Gray", "Nell Stone", "Stone")],
)
def test_later_name_is_absent_from_earlier_cards_and_prompts(book, first_name, later_name, later_word):
    people = [
        build_character_notes("Ada", build_shift(first_name, detail="Curious")),
        build_character_notes(first_name),
    ]
    secret = {"secret": "The boat is stolen", "known_by": [first_name]}
    first_notes = build_notes(characters=people, new_secrets=[secret])
    book.model.queue_output("LedgerNotes", first_notes, lambda request: build_notes())
    book.add_chapters(f"Ada met {first_name} by Lord Ash's stone wall.", "It rained.", f"It was {later_name}.")
    book.request_data("patch", "outline/2", {"point_of_view": first_name})

    book.request_data("patch", f"cast/{book.get_member_id(first_name)}", {"name": later_name})

    for name in ("Ada", later_name):
        early_card, late_card = (create_member_card(book, name, number) for number in (1, 3))
        assert later_name in late_card
        assert first_name in early_card and later_word not in early_card
    book.request_data("post", "chapters/2/regenerate")
    book.worker.run()
    for output_type in (None, "VoiceNotes", "LedgerNotes"):
        prompt = book.get_last_request(output_type).text
        assert first_name in prompt and later_word not in prompt


def test_full_name_in_place_of_id_adds_no_member(book):
    book.request_data("post", "cast", {"name": "Ada Pike", "aliases": ["Addie"]})
    notes = build_notes(
        new_cast=[{"id": "Ada Pike", "name": "the pilot", "aliases": [], "description": ""}],
        characters=[build_character_notes("Ada Pike / Addie", emotional_state="calm")],
    )
    book.model.queue_output("LedgerNotes", notes)

    book.add_chapters("Ada Pike, the pilot, slept. Addie always could.")

    assert [(row["name"], row["aliases"]) for row in book.get("cast")] == [("Ada Pike", ["Addie", "the pilot"])]
    assert list(book.get("chapters/1/ledger")["characters"]) == ["Ada Pike"]
