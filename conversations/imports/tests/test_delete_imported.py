"""Deleted content is not re-imported, and leaves no hash of its text."""

import pytest
from django.forms import model_to_dict

from characters.models import Character
from conversations.imports.models import ImportedChatRecord, ImportedRowRecord
from conversations.models import Conversation
from tests.support.chat import assert_ok
from tests.support.users import create_api_client

from .samples import Importer, build_card, build_tavern_line, build_tavern_log, build_zip


def build_tavern_export(secret):
    return build_tavern_log(
        build_tavern_line("You", secret),
        build_tavern_line("Mara", "Noted.", 1),
        build_tavern_line("You", "Bye.", 2),
        build_tavern_line("Mara", f"{secret}!", 3),
    )


def build_choral_export(secret):
    texts = [secret, "Noted.", "Bye.", f"{secret}!"]
    messages = [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]
    return {"character": "Mara", "created": "2025-11-09T12:00:00Z", "messages": messages}


def dump_import_records(owner):
    """Return the import records of `owner`, without row ids or the random chat id."""
    id_fields = ["id", "owner", "job", "conversation", "chat", "messages", "ids"]
    return [
        model_to_dict(row, exclude=id_fields)
        for model in (ImportedChatRecord, ImportedRowRecord)
        for row in model.objects.for_user(owner)
    ]


@pytest.fixture
def importers(importer, stranger, worker):
    return [importer, Importer(create_api_client(stranger), worker)]


@pytest.mark.parametrize("export", [build_tavern_export, build_choral_export])
def test_records_are_identical_after_deleting_different_texts(importers, user, stranger, export):
    for account_importer, secret in zip(importers, ["My PIN is 1234", "My PIN is 9876"], strict=True):
        account_importer(export(secret))
    ImportedRowRecord.objects.all().delete()
    assert dump_import_records(user) != dump_import_records(stranger)

    for account_importer in importers:
        [chat] = account_importer.list_chats()
        for message in chat.list_messages()[::3]:
            chat.delete(message)

    assert dump_import_records(user) == dump_import_records(stranger)
    importers[0](export("My PIN is 1234"))
    assert importers[0].list_texts() == [["Noted.", "Bye."]]


def test_records_are_identical_after_forgetting_and_undoing(importers, user, stranger):
    for account_importer, secret in zip(importers, ["1234", "9876"], strict=True):
        job = account_importer(build_tavern_export(secret))
        account_importer.list_chats()[0].forget(account_importer.list_chats()[0].list_messages()[0])
        account_importer.undo_import(job)

    assert dump_import_records(user) == dump_import_records(stranger) != []


def test_records_are_identical_after_deleting_different_characters(importers, user, stranger):
    archives = [
        build_zip(
            {
                f"characters/{name}.png": build_card(name),
                f"chats/{name}/a.jsonl": build_tavern_log(build_tavern_line("You", name), character=name),
            }
        )
        for name in ["Mara", "Finn"]
    ]
    for account_importer, archive in zip(importers, archives, strict=True):
        account_importer(archive)
    assert Conversation.objects.values("family").distinct().count() == 2

    for account_importer, owner in zip(importers, [user, stranger], strict=True):
        assert_ok(account_importer.api.delete(f"/api/characters/{Character.objects.for_user(owner).get().pk}"))

    assert dump_import_records(user) == dump_import_records(stranger)
    importers[0](archives[0])
    assert (Character.objects.count(), Conversation.objects.count()) == (0, 0)


def test_deleted_reply_is_not_reimported_after_new_swipe(importer):
    importer(build_tavern_log(build_tavern_line("You", "Hi"), first := build_tavern_line("Mara", "One", 1)))
    [chat] = importer.list_chats()
    chat.delete(chat.list_messages()[1])
    swiped = build_tavern_line(
        "Mara", "Two", 9, swipes=["One", "Two"], swipe_id=1, swipe_info=[{"send_date": first["send_date"]}]
    )

    importer(build_tavern_log(build_tavern_line("You", "Hi"), swiped, build_tavern_line("You", "And?", 10)))

    assert chat.list_texts() == ["Hi", "And?"]


def test_new_choral_branch_omits_only_shared_deleted_lines(importer):
    document = build_choral_export("Secret")
    main = {"messages": document.pop("messages")}
    importer(document | {"mainBranch": "main", "branches": {"main": main}})
    assert_ok(importer.api.delete(importer.list_chats()[0].url))
    side_messages = [*main["messages"][:2], {"role": "user", "content": "Another way."}]
    side = {"parentBranchId": "main", "branchPointMessageIndex": 1, "messages": side_messages}

    importer(document | {"mainBranch": "main", "branches": {"main": main, "side": side}})

    assert importer.list_texts() == [["Another way."]]
