import io
import json
import zlib

import pytest
from PIL import Image

from characters.models import Character
from tests.support.users import create_api_client

from .samples import (
    build_card,
    build_chunk,
    build_image,
    build_png,
    build_upload,
    build_zip,
    encode_card,
    read_zip,
    upload_file,
)

ENTRY = {"keys": ["lamp"], "content": "Lit", "enabled": True, "insertion_order": 5, "use_regex": True, "odd": 1}
BOOK = {"odd": [2], "extensions": {}, "entries": [ENTRY | {"extensions": {"sticky": None, "mine": 3}}]}
DIARY = {"choral_memories": [{"id": "a", "content": "A private thought", "created_at": "2025-01-01T00:00:00Z"}]}


def export_card(api, created, file_format, query=""):
    return api.get(f"/api/characters/{created.json()['id']}/card.{file_format}{query}").content


@pytest.mark.parametrize("file_format", ["png", "json", "charx"])
def test_round_trip_preserves_unknown_keys_and_assets(api, file_format):
    asset = {"type": "other", "name": "bell", "ext": "ogg", "uri": "embeded://assets/bell.ogg"}
    fields = {"odd": {"a": None}, "character_book": BOOK, "extensions": {"talkativeness": "0.7", "mine": [1]}}
    created = upload_file(
        api, build_zip({"card.json": build_card(**fields, assets=[asset]) | {"top": 1}, "assets/bell.ogg": b"ding"})
    )
    round_tripped = json.loads(export_card(api, upload_file(api, export_card(api, created, file_format)), "json"))
    assert round_tripped["top"] == 1
    assert {key: round_tripped["data"][key] for key in fields} == fields
    assert round_tripped["data"]["assets"] == [asset | {"uri": "data:application/octet-stream;base64,ZGluZw=="}]


def test_export_applies_edits_to_top_level_keys(api):
    created = upload_file(api, build_card(description="Old") | {"description": "Older"})
    assert created.json()["description"] == "Old"
    api.patch(f"/api/characters/{created.json()['id']}", {"description": "New", "depth_prompt": "Whisper"})
    document = json.loads(export_card(api, created, "json"))
    assert document["description"] == document["data"]["description"] == "New"
    assert document["data"]["extensions"]["depth_prompt"]["prompt"] == "Whisper"


@pytest.mark.parametrize(
    "content",
    [
        build_png(chara=build_card(name="Older"), ccv3=build_card()),
        build_png(build_chunk(b"zTXt", b"Chara\0\0" + zlib.compress(encode_card(build_card())))),
        build_png(build_chunk(b"iTXt", b"ccv3\0\0\0\0\0" + encode_card(build_card()).rstrip(b"=") + b"\r\n")),
        build_image("JPEG") + build_zip({"card.json": build_card()}),
        b"\xef\xbb\xbf" + json.dumps({"char_name": "Keeper", "char_greeting": "Hello"}).encode(),
    ],
    ids=["both chunks", "zTXt", "iTXt", "JPEG cover", "Pygmalion"],
)
def test_import_reads_each_container_variant(api, content):
    created = upload_file(api, content).json()
    assert (created["name"], created["first_mes"]) == ("Keeper", "Hello")


@pytest.mark.parametrize(
    ("content", "status", "code"),
    [
        (build_image(), 400, "card_missing"),
        (build_png(chara=build_card())[:-30], 400, "file_corrupt"),
        (build_zip({"card.json": build_card()})[:-30], 400, "invalid_archive"),
        (build_zip({"card.json": build_card(), "big": bytes(200_000)}), 413, "unpacked_too_large"),
        (build_zip({"card.json": build_card(), "../x": b"1"}), 400, "unsafe_archive_path"),
        ({"name": "Default", "prompts": []}, 400, "not_a_card"),
        (build_card(character_book={"entries": [{"content": "", "enabled": "maybe"}]}), 400, "invalid_field"),
    ],
    ids=range(7),
)
def test_invalid_file_returns_error_code_and_stores_nothing(api, settings, content, status, code):
    settings.MAX_UNPACKED_BYTES = 100_000
    response = upload_file(api, content)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert not Character.objects.exists()


def test_invalid_field_error_names_the_entry_and_field(api):
    response = upload_file(api, build_card(character_book={"entries": [{"content": "", "enabled": "maybe"}]}))
    assert "entry 1: enabled" in response.json()["error"]


def test_export_without_memories_removes_all_diary_copies(api):
    private_card = build_card(extensions=DIARY, assets=[{"type": "icon", "name": "main", "uri": "embeded://icon.png"}])
    document = private_card | {"json_data": json.dumps(private_card)}
    created = upload_file(
        api, build_zip({"card.json": document, "icon.png": build_png(chara=private_card), "old.json": private_card})
    )
    assert b"A private thought" in export_card(api, created, "json")
    shared_members = read_zip(export_card(api, created, "charx", "?memories=false"))
    assert shared_members["icon.png"] == build_image()
    assert not any(b"A private thought" in member for member in shared_members.values())
    chunks = Image.open(io.BytesIO(export_card(api, created, "png", "?memories=false"))).text
    assert {"chara", "ccv3"} <= chunks.keys()


def test_batch_import_reports_notices_and_errors_per_file(api):
    files = [build_upload(build_card(extensions={"regex_scripts": [{}]})), build_upload(build_image(), "plain.png")]
    response = api.post("/api/characters", {"file": files}, format="multipart").json()
    assert "never run" in response["results"][0]["notices"][0]
    assert response["errors"][0]["file"] == "plain.png"


def test_avatar_has_no_metadata_and_is_deleted_with_account(api, pages, user, stranger, settings):
    created = upload_file(api, build_png(chara=build_card())).json()
    avatar = pages.get(created["avatar_url"]).content
    assert Image.open(io.BytesIO(avatar)).format == "WEBP" and b"chara" not in avatar
    assert create_api_client(stranger).get(f"/api/characters/{created['id']}/card.png").status_code == 404
    assert list(settings.MEDIA_ROOT.glob("characters/*"))
    user.delete()
    assert not list(settings.MEDIA_ROOT.glob("characters/*"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"creatorcomment": "Hi", "avatar": "none"}, {"creator_notes": "Hi"}),
        ({"tags": "sea, lamp", "scenario": None}, {"tags": ["sea", "lamp"], "scenario": ""}),
        ({"alternate_greetings": "Ahoy"}, {"alternate_greetings": ["Ahoy"]}),
        ({"depth_prompt": "Whisper", "avatar": "none"}, {"depth_prompt": "Whisper"}),
    ],
)
def test_flat_card_in_request_body_is_parsed_like_a_file(api, body, expected):
    assert api.post("/api/characters", {"name": "Keeper", **body}).json().items() >= expected.items()
