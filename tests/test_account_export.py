"""Export and restore lose nothing, and an export cannot refer to another account's data."""

import json
import uuid
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.db import models

from characters.models import Character, Preset
from conversations.imports.models import ImportedRowRecord
from conversations.imports.tests.samples import Importer, build_chatgpt_chat, build_zip
from conversations.models import Conversation, Message, Version
from conversations.provenance.keys import KIND_COUNT
from memoryproject.accounts import registry
from memoryproject.accounts.erasure import count_rows, erase_account
from memoryproject.accounts.models import User
from memoryproject.llm.limits import get_cost_today
from memoryproject.llm.models import AccountQuota, Connection, ListedModel, Usage
from usermemory.facts.models import Fact

from .support.account import PopulatedAccount, download_export, read_zip_members
from .support.chat import Chat, assert_ok, build_history
from .support.users import create_api_client


@pytest.fixture
def old(user, worker, model, settings):
    settings.RECALL_EMBEDDER = ""
    return PopulatedAccount(user, worker, model, "quokka")


@pytest.fixture
def new(stranger, worker):
    return Importer(create_api_client(stranger), worker)


def snapshot_account(owner):
    """Return every restorable row of `owner`, with ids replaced by their rank."""
    tables = [table for table in registry.get_tables().values() if table.restored]
    rows = {table.model: list(table.get_rows(owner).order_by("pk")) for table in tables}
    for model in rows:
        # Exclude the record of the restore itself.
        if model._meta.app_label == "imports":
            rows[model] = [row for row in rows[model] if not _is_restore_record(row)]
    ranks = {model: {row.pk: index for index, row in enumerate(model_rows)} for model, model_rows in rows.items()}
    uuids = {}

    def normalize_value(table, field, value):
        target = field.related_model or table.ids.get(field.name) or (field.primary_key and table.model)
        if field.name == "dependencies":
            return sorted(key % KIND_COUNT for key in value or [])
        if isinstance(value, list) and not isinstance(field, models.JSONField):
            return [normalize_value(table, field, item) for item in value]
        if isinstance(value, uuid.UUID):
            return uuids.setdefault(value, len(uuids))
        if isinstance(field, models.FileField):
            return value and value.read()
        if field.name == "generation" and value:
            return [value["model"], value["outline"], [name for name, _ in value["memories"]]]
        if table.model is ImportedRowRecord and field.name == "ids":
            return ranks[Character][value]
        return ranks[target].get(value, value) if target else value

    return {
        table.label: [
            {field.name: normalize_value(table, field, getattr(row, field.attname)) for field in table.fields}
            for row in rows[table.model]
        ]
        for table in tables
    }


def _is_restore_record(row):
    return getattr(row, "job", row).programs == ["memoryproject"]


def test_restore_on_empty_server_reproduces_account(old, user, worker, model):
    User.objects.filter(pk=user.pk).update(first_name="Quokka", time_zone="Asia/Tokyo")
    old.importer(build_zip({"chats/Bare/a.jsonl": b'{"name": "Bare", "mes": "Hi"}'}))
    before, export = snapshot_account(user), download_export(old.api)
    assert [label for label, rows in before.items() if not rows] == []
    replies = [(old.question_chat, old.reply), (old.character_chat, old.diary_reply)]
    memory_texts = [[memory["text"] for memory in chat.list_memories(reply)] for chat, reply in replies]
    assert all(memory_texts)
    erase_account(user, "owner")
    owner, call_count = User.objects.create_user("newcomer"), len(model.requests)
    importer = Importer(create_api_client(owner), worker)

    job = importer(export)

    assert (job["status"], job["error"], job["conversations"]) == ("done", "", 6)
    assert snapshot_account(owner) == before
    assert len(model.requests) == call_count
    assert [assert_ok(importer.api.get("/api/account"))[key] for key in ("name", "time_zone")] == [
        "Quokka",
        "Asia/Tokyo",
    ]
    assert importer.search_memory(old.message_marker) == [f"My parrot is called {old.message_marker}."]
    role_play, _, question_chat, *_ = importer.list_chats()
    for chat, texts in zip([question_chat, role_play], memory_texts, strict=True):
        restored_texts = [memory["text"] for memory in chat.list_memories(chat.list_messages()[-1])]
        assert restored_texts == texts


def test_restored_reply_cites_passages_until_sources_change(api, new, worker, model, settings):
    settings.RECALL_EMBEDDER = ""
    Chat(api, messages=build_history("Which wood suits the kitchen floor?", "Oak."))
    text = "The garden is large. " * 60 + "\n\nThe kitchen floor is wood, of twelve square metres."
    assert_ok(api.post("/api/documents", {"file": SimpleUploadedFile("house.txt", text.encode())}, format="multipart"))
    worker.run()
    question_chat = Chat(api)
    before = [
        memory["text"]
        for memory in question_chat.list_memories(question_chat.send("Remind me of the kitchen floor wood."))
    ]
    assert [text[-7:] for text in before] == [" “Oak.”", "metres.", " floor?", "Oak."]

    new(download_export(api))

    chat, question_chat = new.list_chats()
    reply = question_chat.list_messages()[-1]
    assert [memory["text"] for memory in question_chat.list_memories(reply)] == before
    chat.update_message(chat.list_messages()[1], content="Ash.")
    assert_ok(
        new.api.delete(f"/api/messages/{reply['id']}/memories/documents/{question_chat.list_memories(reply)[0]['ref']}")
    )
    worker.run()
    assert [memory["text"] for memory in question_chat.list_memories(reply)] == ["Which wood suits the kitchen floor?"]


def test_restore_links_offered_connection_and_reports_omissions(api, user, new, stranger):
    for name, offered in [("Ollama", True), ("Private", False)]:
        connection = Connection.objects.create(name=name, kind="openai", url="http://model.invalid")
        ListedModel.objects.create(connection=connection, name="m", context_tokens=4096, offered=offered)
        Preset.objects.create(owner=user, name=name, connection_id=connection.pk)
    AccountQuota.objects.create(owner=user, daily_cost_cap=3)
    user.tokens.update(name="laptop")

    job = new(download_export(api))

    connection_ids = Preset.objects.for_user(stranger).order_by("pk").values_list("connection_id", flat=True)
    assert ([*connection_ids], Connection.objects.count()) == ([Connection.objects.get(name="Ollama").pk, None], 2)
    reported_names = [
        word for word in ("“Private”", "“laptop”", "cost cap") for notice in job["left_out"] if word in notice
    ]
    assert len(reported_names) == len(job["left_out"]) == 3


def test_newer_export_adds_only_new_rows_and_undo_removes_them(old, new, stranger, settings):
    first_job = new(download_export(old.api))
    assert new(download_export(old.api))["messages"] == 0
    role_play, chat, *_ = new.list_chats()
    chat.delete(chat.list_messages()[0])
    chat.send("Said here.", memory_enabled=False)
    assert_ok(new.api.delete(role_play.url))
    old.chat.send("Said there.")
    old.character_chat.send("To a chat that is deleted here.")
    orphaned_fact = Fact.objects.create(owner=old.user, witnesses=[0], content="From a message that is deleted here")
    orphaned_fact.sources.add(Message.objects.get(pk=old.message["id"]).current)

    second_job = new(download_export(old.api))

    assert (second_job["error"], second_job["conversations"], second_job["messages"]) == ("", 0, 2)
    assert chat.list_texts()[::2] == [
        "A fine name.",
        "So do I.",
        "This is the stand-in's answer.",
        "This is the stand-in's answer.",
    ]
    assert chat.list_texts()[3::2] == ["Said here.", "Said there."]
    assert not Fact.objects.for_user(stranger).filter(content=orphaned_fact.content)

    new.undo_import(second_job)
    new.undo_import(first_job)
    assert [texts[0] for texts in new.list_texts()] == ["Said here."]
    assert not {"characters.character", "stories.story", "facts.fact", "profile.item"} & {*count_rows(stranger)}


def test_forget_and_edit_persist_after_undo_and_reimport(importer_of_one_chat, new, stranger):
    export = download_export(importer_of_one_chat.api)
    job = new(export)
    [chat] = new.list_chats()
    chat.forget(chat.list_messages()[0])
    chat.update_message(chat.list_messages()[1], content="Changed")

    new.undo_import(job)
    new(export)

    assert [*Message.objects.for_user(stranger).values_list("current__content", "forgotten")] == [("Hi", True)]


def test_import_of_own_export_is_skipped(importer_of_one_chat):
    job = importer_of_one_chat(download_export(importer_of_one_chat.api))

    assert (job["messages"], len(job["skipped"])) == (0, 1)


@pytest.fixture
def importer_of_one_chat(api, worker):
    importer = Importer(api, worker)
    importer([build_chatgpt_chat("a", "Hi", "Hello")])
    return importer


def modify_table(export, label, overrides):
    members = read_zip_members(export)
    rows = [json.loads(row) for row in members[f"tables/{label}.jsonl"].splitlines()]
    members[f"tables/{label}.jsonl"] = "\n".join(json.dumps(row | overrides) for row in rows).encode()
    return build_zip(members)


def test_modified_export_cannot_reference_other_account(old, new, user, stranger, settings):
    """The export's ids belong to an account that still exists on this server."""
    export, before = download_export(old.api), snapshot_account(user)
    original_version = Version.objects.exclude(origin=None).first()
    for label, overrides in {
        "characters.character": {"thumbnail": old.character.thumbnail.name, "archive": "../secret"},
        "llm.usage": {"cost": "-5"},
        "llm.allowance": {"daily_cost_cap": "1000"},
        "conversations.version": {"origin": str(original_version.origin)},
        "conversations.message": {"witnesses": [old.character.pk + 1]},
    }.items():
        export = modify_table(export, label, overrides)
    for label, name, value in [
        ("characters.character", "owner", user.pk),
        ("characters.preset", "connection_id", 1),
        ("llm.usage", "imported", False),
    ]:
        assert repr(name) in new(modify_table(export, label, {name: value}))["error"]
    members = read_zip_members(export)
    manifest = json.loads(members["account.json"])
    manifest["account"] |= {"is_staff": True, "is_superuser": True, "username": "root", "time_zone": "../x"}

    job = new(build_zip(members | {"account.json": manifest}))

    assert job["status"] == "done"
    copy = Character.objects.for_user(stranger).get()
    assert (copy.thumbnail.name, copy.archive.name, copy.image.name == old.character.image.name) == ("", "", False)
    assert Preset.objects.for_user(stranger).get().connection_id is None
    assert not Version.objects.for_user(stranger).filter(origin=original_version.origin)
    assert not Message.objects.for_user(stranger).filter(witnesses__overlap=[old.character.pk, copy.pk, 0])
    assert "llm.allowance" not in count_rows(stranger)
    assert (Usage.objects.for_user(stranger).filter(cost=-5).exists(), get_cost_today(stranger.pk)) == (True, 0)
    assert User.objects.values_list("username", "is_staff", "time_zone").get(pk=stranger.pk) == (
        "stranger",
        False,
        "UTC",
    )
    new.undo_import(job)
    assert snapshot_account(user) == before


def test_corrupt_export_is_rejected_atomically(old, new, stranger, settings):
    old.importer(build_zip({"chats/Bare/a.jsonl": b'{"name": "Bare", "mes": "Hi"}'}))
    export, files = download_export(old.api), set(Path(settings.MEDIA_ROOT).rglob("characters/*"))
    foreign_conversation = Conversation.objects.create(owner=old.user)
    members = read_zip_members(export)
    for corrupt_export in [
        modify_table(export, "conversations.message", {"conversation": foreign_conversation.pk}),
        modify_table(export, "conversations.message", {"role": "wizard"}),
        modify_table(export, "conversations.version", {"generation": {"memories": 3}}),
        modify_table(export, "characters.preset", {"prompts": [3]}),
        modify_table(export, "characters.loreentry", {"keys": [{}]}),
        modify_table(export, "imports.rowtrace", {"table": "accounts.user"}),
        modify_table(export, "stories.story", {"title": "x" * 201}),
        build_zip(members | {"tables/stories.feedback.jsonl": b""}),
    ]:
        assert "The table" in new(corrupt_export)["error"]
        assert {*count_rows(stranger)} <= {"accounts.user", "accounts.token", "imports.import"}
    assert set(Path(settings.MEDIA_ROOT).rglob("characters/*")) == files
    assert new(export)["status"] == "done"


def test_export_has_manifest_and_no_secrets(importer_of_one_chat, user, stranger, tmp_path):
    Chat(create_api_client(stranger), title="Someone else's")

    call_command("export_account", "owner", tmp_path / "owner.zip")

    members = read_zip_members((tmp_path / "owner.zip").read_bytes())
    messages = json.loads(members["account.json"])["tables"]["conversations.message"]
    assert (messages["rows"], messages["fields"]["witnesses"]["refers_to"]) == (2, "characters.character")
    for secret in [user.password, user.tokens.get().digest, "Someone else's"]:
        assert secret.encode() not in b"".join(members.values())
    with pytest.raises(CommandError, match="File exists"):
        call_command("export_account", "owner", tmp_path / "owner.zip")
