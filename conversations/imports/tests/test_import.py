import gzip
import json
import zipfile
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from characters.models import Character, Lorebook, Persona, Preset
from conversations.imports.models import Import
from conversations.models import Conversation, Message
from conversations.witnesses import ASSISTANT_WITNESS
from tests.support.chat import assert_ok
from tests.support.users import create_api_client

from .samples import build_card, build_chatgpt_chat, build_claude_chat, build_tavern_line, build_tavern_log, build_zip


def list_uploads(settings):
    return [path for path in Path(settings.MEDIA_ROOT).glob("imports/*") if path.is_file()]


def test_split_export_is_imported_and_searchable_without_model(importer, model, settings):
    export = {
        "My export/conversations-000.json": [build_chatgpt_chat("a", "We chose oak for the kitchen.", "A fine wood.")],
        "My export/conversations-001.json": [
            build_chatgpt_chat("b", "The kitchen is secret.", is_do_not_remember=True)
        ],
        "My export/user.json": {"id": "user-1"},
        "My export/file-1.png": b"\x89PNG",
        "__MACOSX/My export/._conversations-000.json": b"\0\5\26\7",
        "../../renamed.txt": [build_claude_chat("c", "Hello there")],
    }

    job = importer(build_zip(export), "whatever.bin")

    assert (job["status"], job["conversations"], job["messages"], job["skipped"]) == ("done", 3, 4, [])
    assert job["left_out"] == {"Files that hold no chats": 1, "Image files": 1}
    assert importer.search_memory("kitchen") == ["We chose oak for the kitchen."]
    assert importer.list_chats()[1].list_messages()[1]["created_at"] == "2023-11-14T22:13:21Z"
    assert [chat.get_details()["memory"] for chat in importer.list_chats()] == ["on", "on", "off"]
    assert (list_uploads(settings), model.requests) == ([], [])


def test_role_play_without_card_creates_placeholder_character(importer, user):
    user.time_zone = "Asia/Tokyo"
    user.save()

    importer(
        build_tavern_log(
            build_tavern_line("You", "I am a dragon.", send_date="June 19, 2023 2:20pm"),
            build_tavern_line("Mara", "Oh."),
        )
    )
    importer(build_tavern_log(build_tavern_line("You", "Me again."), character="mara"))

    [mara] = Character.objects.all()
    assert [message.witnesses for message in Message.objects.all()] == [[mara.pk]] * 3
    assert importer.list_chats()[0].list_messages()[0]["created_at"] == "2023-06-19T05:20:00Z"


def build_data_archive():
    settings = {
        "power_user": {"personas": {"me.png": "Knight"}, "default_persona": "me.png"},
        "world_info_settings": {"world_info": {"globalSelect": ["Everywhere"]}},
        "oai_settings": {"preset_settings_openai": "Mine"},
    }
    world = {"entries": {"0": {"key": ["sea"], "content": "Salt."}}}
    group = {"name": "Crew", "members": ["Mara.png", "Mara1.png"], "disabled_members": ["Mara1.png"], "chats": ["7"]}
    group_lines = [
        build_tavern_line("Finn", "Goodbye", 1, original_avatar="Finn.png"),
        build_tavern_line("You", "Onward", 2),
        build_tavern_line("Mara", "Aye", 3, original_avatar="Mara1.png"),
    ]
    solo_log = build_tavern_log(
        build_tavern_line("You", "Ahoy"),
        build_tavern_line("Mara", "Hi"),
        character="unused",
        persona="me.png",
        world_info="Harbour",
    )
    members = {
        "characters/Mara.png": build_card("Mara", extensions={"world": "Harbour"}),
        "characters/Mara1.png": build_card("Mara"),
        "characters/Broken.png": b"no picture",
        "chats/Mara1/First.jsonl": solo_log,
        "backups/chat_mara_1.jsonl": build_tavern_log(build_tavern_line("You", "An old copy")),
        "groups/1.json": group | {"activation_strategy": 2},
        "group chats/7.jsonl": build_tavern_log(*group_lines, character=None),
        "worlds/Harbour.json": world,
        "worlds/Everywhere.json": world,
        "OpenAI Settings/Mine.json": {"temperature": 0.4},
        "settings.json": settings,
        "secrets.json": {"api_key_openai": "sk-very-secret"},
    }
    return build_zip({f"data/default-user/{name}": content for name, content in members.items()}, zipfile.ZIP_STORED)


def test_data_archive_is_linked_and_secrets_are_redacted(importer, settings):
    assert b"sk-very-secret" in build_data_archive()
    job = importer.start_import(build_data_archive())
    assert [b"sk-very-secret" in path.read_bytes() for path in list_uploads(settings)] == [False]

    importer.worker.run()

    job = importer.get_report(job)
    assert [skip["name"] for skip in job["skipped"]] == ["data/default-user/characters/Broken.png"]
    first, second, finn = Character.objects.order_by("pk")
    solo, crew = Conversation.objects.order_by("pk")
    assert (solo.character_ids, solo.persona.name, solo.lorebooks.get().name) == ([second.pk], "Knight", "Harbour")
    assert (crew.title, crew.order) == ("Crew", "hand")
    assert [(member.character, member.muted) for member in crew.members.all()] == [(first, False), (second, True)]
    lines = crew.messages.order_by("position")
    assert [message.current.speaker for message in lines] == [finn, None, second]
    assert [finn.pk in message.witnesses for message in lines] == [True, False, False]
    assert not Message.objects.filter(witnesses__contains=[ASSISTANT_WITNESS])
    assert first.linked_lorebooks.get().name == "Harbour"
    assert Lorebook.objects.get(everywhere=True).name == "Everywhere"
    assert Preset.objects.get(is_default=True).temperature == 0.4


def test_data_archive_is_not_duplicated_and_can_be_undone(importer, settings):
    def count_rows():
        return [model.objects.count() for model in (Character, Lorebook, Persona, Preset, Conversation, Message)]

    job = importer(build_data_archive())
    assert count_rows() == [3, 2, 1, 1, 2, 5]
    Persona.objects.all().delete()

    assert importer(build_data_archive())["added"] == {}
    assert count_rows() == [3, 2, 0, 1, 2, 5]

    importer.undo_import(job)
    assert count_rows() == [0] * 6


def test_deleting_character_deletes_its_report_entries(importer, api):
    job = importer(build_zip({"characters/Mara.png": build_card("Mara"), "chats/Mara/Empty.jsonl": build_tavern_log()}))
    assert job["skipped"] == [{"name": "chats/Mara/Empty.jsonl", "reason": "It has no messages."}]

    assert_ok(api.delete(f"/api/characters/{Character.objects.get().pk}"))

    assert importer.get_report(job)["skipped"] == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear diary", "known format"),
        (b'{"name": "A card"}', "known format"),
        (b"[" * 5000 + b"]" * 5000, "nested deeper"),
        (build_zip({"notes.txt": b"hello"}), "known format"),
        (build_zip({"conversations.json": [build_chatgpt_chat("a", "Hi")]})[:-30], "cut off"),
        (build_zip({"conversations.json": json.dumps([build_chatgpt_chat("a", "Hi")]).encode()[:99]}), "cut off"),
        (build_zip({"é.json": [build_chatgpt_chat("a", "Hi")]}).replace("é".encode(), b"\xff\xff", 1), "damaged"),
        (build_zip({str(number): b"" for number in range(11)}), "limit of 10 members"),
        (build_zip({"big": bytes(100_001)}), "unpacks past"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_reports_cause(importer, settings, content, cause):
    settings.MAX_ARCHIVE_MEMBERS, settings.MAX_ARCHIVE_UNPACKED_BYTES = 10, 100_000

    response = importer.post_import(content).json()
    if "id" in response:
        importer.worker.run()
        response = importer.get_report(response)
        assert response["status"] == "failed"

    assert cause in response["error"]
    assert (list_uploads(settings), importer.list_texts()) == ([], [])


def test_chats_before_truncation_are_imported(importer):
    job = importer(json.dumps([build_chatgpt_chat("a", "One"), build_chatgpt_chat("b", "Two")]).encode()[:-20])

    assert (job["status"], importer.list_texts()) == ("failed", [["One"]])
    assert "cut off" in job["error"]


def test_oversized_message_is_reported(importer, settings):
    settings.MAX_MESSAGE_CHARACTERS = 10

    job = importer(
        build_tavern_log(build_tavern_line("You", "Short"), build_tavern_line("Mara", "Far too long a reply")),
        "chat.jsonl",
    )

    assert job["skipped"] == [{"name": "chat.jsonl, line 3", "reason": "It has 20 characters; the limit is 10."}]
    assert importer.list_texts() == [["Short"]]


class Killed(BaseException):
    pass


BATCH_OBSERVERS = []


def notify_batch_observers(event):
    for observer in BATCH_OBSERVERS:
        observer(event)


@pytest.fixture
def at_batch(settings):
    """Return a function that registers a callback to run while the given batch number is stored."""
    callbacks = {}

    def count_batch(event):
        callbacks["seen"] = callbacks.get("seen", 0) + 1
        callbacks.get(callbacks["seen"], lambda: None)()

    BATCH_OBSERVERS[:] = [count_batch]
    settings.MESSAGE_CHANGE_HANDLERS = [*settings.MESSAGE_CHANGE_HANDLERS, f"{__name__}.notify_batch_observers"]
    return callbacks.__setitem__


def test_import_resumes_after_worker_is_killed(importer, at_batch, settings):
    def kill_worker():
        raise Killed

    settings.MEMORY_ENABLED = False
    texts = [f"Line {number}" for number in range(2500)]
    job = importer.start_import(build_tavern_log(*(build_tavern_line("You", text) for text in texts)))
    at_batch(2, kill_worker)
    with pytest.raises(Killed):
        importer.worker.run()
    importer.worker.poll_and_run()
    assert (importer.get_report(job)["status"], Message.objects.count()) == ("running", 1000)

    Import.objects.update(leased_until=timezone.now() - timedelta(seconds=1))
    importer.worker.poll_and_run()

    job = importer.get_report(job)
    assert (job["status"], job["conversations"], job["messages"], job["left_out"]) == ("done", 1, 2500, {})
    assert list(Message.objects.order_by("position").values_list("current__content", flat=True)) == texts


def test_import_fails_after_lease_of_last_attempt_expires(importer, settings):
    job = importer.start_import([build_chatgpt_chat("a", "Hi")])
    Import.objects.update(attempts=3, leased_until=timezone.now())

    importer.worker.run()

    assert (importer.get_report(job)["status"], list_uploads(settings)) == ("failed", [])


def test_cancel_deletes_upload_and_stops_import(importer, api, settings):
    job = importer.start_import([build_chatgpt_chat("a", "Hi")])
    assert len(list_uploads(settings)) == 1

    assert "cancelled" in assert_ok(api.post(f"/api/imports/{job['id']}/cancel"))["error"]
    importer.worker.run()

    assert (importer.get_report(job)["status"], importer.list_texts(), list_uploads(settings)) == ("failed", [], [])


def test_query_count_is_independent_of_chat_count(importer):
    def count_queries(keys):
        importer.start_import([build_chatgpt_chat(key, "Hi", "Hello") for key in map(str, keys)])
        with CaptureQueriesContext(connection) as queries:
            importer.worker.run(["model"])
        return len(queries)

    count_queries([0])
    assert count_queries(range(1, 3)) == count_queries(range(3, 100))


def test_other_account_cannot_access_import(importer, stranger):
    job, other_api = importer([build_chatgpt_chat("a", "Hi")]), create_api_client(stranger)
    url = f"/api/imports/{job['id']}"
    export = f"/api/conversations/{importer.list_chats()[0].id}/export.md"

    responses = [other_api.get(url), other_api.delete(url), other_api.post(f"{url}/cancel"), other_api.get(export)]

    assert [response.status_code for response in responses] == [404] * 4
    assert type(importer)(other_api, importer.worker)([build_chatgpt_chat("a", "Hi")])["messages"] == 1


def test_command_imports_without_worker(importer, tmp_path, capsys):
    (archive_path := tmp_path / "export.zip").write_bytes(build_data_archive())

    with pytest.raises(CommandError, match="No such file"):
        call_command("import_chats", "OWNER", tmp_path / "missing", archive_path)

    assert "Messages: 5" in capsys.readouterr().out
    assert archive_path.read_bytes() == build_data_archive()


def test_logs_in_custom_directory_keep_separate_characters(importer):
    logs = {
        f"Chats/old/{name}.jsonl": build_tavern_log(build_tavern_line(name, "Hello."), character=name)
        for name in ("Finn", "Mara")
    }

    importer(build_zip(logs))

    assert sorted(Character.objects.values_list("name", flat=True)) == ["Finn", "Mara"]


@pytest.mark.parametrize("name", ["secrets (1).json", "secrets - Copy.json", "secrets.json.bak", "secrets.old.json"])
def test_copies_of_secrets_file_are_redacted(importer, name):
    members = {name: b'{"key": "sk-hunter2"}', "secrets.jsonl": build_tavern_log(build_tavern_line("Mara", "Hello."))}

    job = importer.start_import(build_zip(members, zipfile.ZIP_STORED))

    with Import.objects.get().upload.open("rb") as stored:
        assert b"sk-hunter2" not in stored.read()
    importer.worker.run()
    assert importer.get_report(job)["messages"] == 1


API_KEYS_FILE = b'{"api_key_openai": "sk-hunter2"}'


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("secrets.json", b'{"x": "sk-hunter2"}', "file_contains_keys"),
        ("a.txt", API_KEYS_FILE, "file_contains_keys"),
        ("a", gzip.compress(API_KEYS_FILE), "unsupported_file_type"),
    ],
    ids=["by name", "by content", "packed"],
)
def test_single_secrets_file_is_rejected_before_storage(importer, settings, name, content, code):
    assert importer.post_import(content, name).json()["code"] == code
    assert (list_uploads(settings), Import.objects.count()) == ([], 0)


def test_renamed_and_nested_secrets_are_redacted(importer, settings):
    inner = build_zip({"secrets.json": API_KEYS_FILE}, zipfile.ZIP_STORED)
    members = {
        "old.bin": inner,
        "mine.txt": API_KEYS_FILE,
        "a.json": [build_chatgpt_chat("a", API_KEYS_FILE.decode().replace("hunter", ""))],
    }

    job = importer.start_import(build_zip(members, zipfile.ZIP_STORED))

    assert [b"sk-hunter2" in path.read_bytes() for path in list_uploads(settings)] == [False]
    importer.worker.run()
    job = importer.get_report(job)
    assert (job["messages"], job["left_out"]) == (1, {"Files of API keys": 1})
    assert [(skip["name"], "inside the ZIP. Take it out" in skip["reason"]) for skip in job["skipped"]] == [
        ("old.bin", True)
    ]


def test_card_fills_placeholder_and_survives_undo(importer, api):
    job = importer(build_tavern_log(build_tavern_line("You", "Ahoy"), build_tavern_line("Mara", "Hi")))
    placeholder, file = Character.objects.get(), build_card("Mara", description="A sailor.")

    ids = [
        assert_ok(api.post("/api/characters", {"file": SimpleUploadedFile("main_mara.png", file)}, format="multipart"))[
            "id"
        ]
        for _ in range(2)
    ]

    assert (ids[0], ids[1] != placeholder.pk, Conversation.objects.get().character_ids) == (
        placeholder.pk,
        True,
        [placeholder.pk],
    )
    importer.undo_import(job)
    assert Character.objects.get(pk=placeholder.pk).description == "A sailor."


def test_card_with_matching_file_name_fills_placeholder(importer):
    importer(build_zip({"chats/Mara1/a.jsonl": build_tavern_log(build_tavern_line("Mara", "Hi"))}))

    importer(build_zip({f"characters/{name}.png": build_card("Mara", description=name) for name in ("Mara", "Mara1")}))

    assert [*Character.objects.order_by("pk").values_list("description", flat=True)] == ["Mara1", "Mara"]
