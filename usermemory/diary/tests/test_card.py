import base64
import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from PIL import Image

from tests.support.chat import assert_ok
from tests.support.users import create_api_client


def build_card(memories):
    data = {"name": "Keeper", "extensions": {"choral_memories": memories}}
    return json.dumps({"spec": "chara_card_v3", "spec_version": "3.0", "data": data}).encode()


def upload_card(api, content):
    return api.post("/api/characters", {"file": SimpleUploadedFile("card", content)}, format="multipart")


def download_card(api, pk, name):
    return api.get(f"/api/characters/{pk}/{name}").getvalue()


def list_entries(api, pk):
    return assert_ok(api.get(f"/api/characters/{pk}/memories"))["memories"]


@pytest.mark.parametrize("kind", ["png", "json", "charx"])
def test_card_export_and_import_preserve_entries(keeper, story, model, api, stranger, kind):
    model.queue_reply("Ich fand den Schlüssel. 白露")
    entry = keeper.write_entry(story, size="small")
    exported = download_card(api, keeper.id, f"card.{kind}")

    for importer in [api, create_api_client(stranger)]:
        assert list_entries(importer, assert_ok(upload_card(importer, exported))["id"]) == [
            entry | {"conversation": None}
        ]

    assert (
        list_entries(
            api, assert_ok(upload_card(api, download_card(api, keeper.id, f"card.{kind}?memories=false")))["id"]
        )
        == []
    )


def test_v2_chunk_contains_entries(keeper, api):
    keeper.write_entry(content="A calm night.")

    chunks = Image.open(io.BytesIO(download_card(api, keeper.id, "card.png"))).text

    v2_card = json.loads(base64.b64decode(chunks["chara"]))
    assert v2_card["spec"] == "chara_card_v2"
    assert v2_card["data"]["extensions"]["choral_memories"][0]["content"] == "A calm night."


def test_round_trip_preserves_unknown_keys_and_edits(api):
    memories = [
        {"id": "mem/2", "content": "Newer", "created_at": "2025-11-20T10:30:00.000Z", "mood": {"calm": 1}},
        {"id": 1, "content": "Older", "created_at": 1700000000000, "source_chat": "keeper.json", "size": "Small"},
    ]
    pk = assert_ok(upload_card(api, build_card(memories)))["id"]
    assert [entry["created_at"] for entry in list_entries(api, pk)] == ["2025-11-20T10:30:00Z", "2023-11-14T22:13:20Z"]

    assert_ok(api.patch(f"/api/characters/{pk}/memories/mem/2", {"content": "Edited"}))

    exported = json.loads(download_card(api, pk, "card.json"))["data"]["extensions"]["choral_memories"]
    assert exported == [memories[0] | {"content": "Edited"}, memories[1]]


def test_import_keeps_malformed_entries_with_text_and_reports_counts(api):
    memories = [
        {"id": "a", "content": "One", "created_at": "soon"},
        {"id": "a", "content": "Two"},
        "Three",
        {"id": "b"},
        None,
    ]

    character = assert_ok(upload_card(api, build_card(memories)))

    imported = list_entries(api, character["id"])
    assert sorted(entry["content"] for entry in imported) == ["One", "Three", "Two"]
    assert len({entry["id"] for entry in imported}) == 3
    assert "could not be read: 3." in str(character) and "hold no text: 2." in str(character)


def test_outdated_flag_survives_round_trip(keeper, story, api):
    keeper.write_entry(story)
    story.forget(story.initial_messages[0])

    copy_id = assert_ok(upload_card(api, download_card(api, keeper.id, "card.json")))["id"]

    assert [entry["outdated"] for entry in list_entries(api, copy_id)] == [True]


def test_truncated_png_import_changes_no_entries(keeper, api):
    keeper.write_entry(content="A calm night.")
    exported = download_card(api, keeper.id, "card.png")

    assert upload_card(api, exported[: len(exported) // 2]).status_code == 400

    assert len(assert_ok(api.get("/api/characters"))["results"]) == 1
    assert keeper.list_texts() == ["A calm night."]


def test_chat_only_entry_stays_out_of_prompts_after_import(keeper, story, model, api, pages, new_chat):
    def get_prompt(character_id):
        new_chat(characters=[character_id]).send("Hello again")
        return model.requests[-1].text

    def copy_character(character_id):
        return assert_ok(upload_card(api, download_card(api, character_id, "card.json")))["id"]

    model.queue_reply("They hid a sapphire.")
    entry = keeper.write_entry(story)
    assert "sapphire" in get_prompt(copy_character(keeper.id))
    story.update(memory="chat")

    copy_id = copy_character(copy_character(keeper.id))

    assert "sapphire" not in get_prompt(copy_id)
    assert "for one chat only" in pages.get(reverse("diary", args=[copy_id])).text
    assert_ok(api.patch(f"/api/characters/{copy_id}/memories/{entry['id']}", {"keep": True}))
    assert "sapphire" in get_prompt(copy_character(copy_id))
