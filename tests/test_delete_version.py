"""Deleting one version of a message, with all real memory sources enabled."""

import pytest

from characters.actions.characters import create_character
from conversations.imports.tests.samples import Importer, build_tavern_line, build_tavern_log
from conversations.imports.tests.test_delete_imported import dump_import_records
from conversations.models import Version
from usermemory.diary.models import Entry

from .support.account import PopulatedAccount, find_marker_locations
from .support.chat import assert_ok, build_history, run_paused_in_thread
from .support.users import create_api_client


@pytest.fixture(autouse=True)
def _disable_embedder(settings):
    settings.RECALL_EMBEDDER = ""


def delete_version(api, message, number, query=""):
    return api.delete(f"/api/messages/{message['id']}/versions/{number}{query}")


def create_chat_with_versions(new_chat, first, *others, **fields):
    chat = new_chat(messages=build_history(first), **fields)
    for text in others:
        chat.update_message(chat.initial_messages[0], content=text)
    return chat, chat.initial_messages[0]


@pytest.mark.parametrize(
    ("current", "deleted_number", "expected_versions", "expected_current"),
    [(1, 1, "AC", "C"), (2, 2, "AB", "B"), (2, 0, "BC", "C"), (0, 1, "AC", "A")],
)
def test_delete_version_keeps_others_and_selects_adjacent(
    new_chat, api, current, deleted_number, expected_versions, expected_current
):
    chat, message = create_chat_with_versions(new_chat, *"ABC")
    chat.update_message(message, version=current)

    updated_message = assert_ok(delete_version(api, message, deleted_number))

    assert [version["content"] for version in updated_message["versions"]] == [*expected_versions]
    assert updated_message["content"] == expected_current
    assert chat.list_messages() == [updated_message] and not updated_message["forgotten"]


def test_delete_version_rejects_only_missing_and_streaming_versions(chat, api, model):
    reply = chat.send("Hello")
    assert delete_version(api, reply, 0).json()["code"] == "last_version"
    assert delete_version(api, reply, 1).status_code == 404

    with run_paused_in_thread(model.pause_response(), chat.regenerate, reply):
        assert [delete_version(api, reply, number).status_code for number in (0, 1)] == [409, 409]
    assert len(chat.list_messages()[1]["versions"]) == 2


def test_repeated_delete_request_keeps_adjacent_version(new_chat, pages):
    chat, message = create_chat_with_versions(new_chat, *"ABC")
    url = f"/messages/{message['id']}/delete?version={Version.objects.get(content='B').pk}"

    assert [pages.post(url).status_code for _ in range(2)] == [200, 404]
    assert pages.post(f"/messages/{message['id']}/delete?version=x").status_code == 404
    assert [version["content"] for version in chat.list_messages()[0]["versions"]] == ["A", "C"]


def test_delete_version_removes_text_from_all_storage(user, worker, model, api):
    account = PopulatedAccount(user, worker, model, "quokka")
    Version.objects.create(owner=user, message_id=account.message["id"], content="My ferret is called Bo.")
    assert {"facts_fact", "profile_item", "profile_change", "summary_summarypart"} <= find_marker_locations(
        account.message_marker
    )

    assert_ok(delete_version(api, account.message, 0))

    assert find_marker_locations(account.message_marker) == set()
    assert account.importer.search_memory("ferret") == ["My ferret is called Bo."]


def test_copies_of_a_deleted_version_stay_unless_included(new_chat, api, worker):
    chat, message = create_chat_with_versions(new_chat, "I keep bees.", "I keep goats.")
    with_goats = chat.fork(message)
    chat.update_message(message, version=0)
    with_bees, search = chat.fork(message), Importer(api, worker).search_memory

    assert_ok(delete_version(api, message, 1))
    assert (search("goats")[0], len(with_bees.list_messages()[0]["versions"])) == ("I keep goats.", 2)

    assert_ok(api.delete(f"/api/messages/{with_goats.list_messages()[0]['id']}/versions/1?copies=true"))
    assert search("goats") == []
    assert [len(conversation.list_messages()[0]["versions"]) for conversation in (chat, with_bees, with_goats)] == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("deleted_number", "query", "expected_count"), [(0, "", 0), (0, "?keep_diary=true", 1), (1, "", 1)]
)
def test_delete_version_deletes_diary_entry_derived_from_it(
    new_chat, api, pages, user, deleted_number, query, expected_count
):
    character_id = create_character(user, "Keeper").pk
    chat, message = create_chat_with_versions(new_chat, "I keep bees.", characters=[character_id])
    assert_ok(api.post(f"/api/characters/{character_id}/memories", {"conversation": chat.id}))
    chat.update_message(message, content="I keep goats.")
    confirmation_page = pages.get(
        f"/messages/{message['id']}/delete?version={Version.objects.all()[deleted_number].pk}"
    )
    assert ("1 diary entry" in confirmation_page.text) == (deleted_number == 0)

    assert_ok(delete_version(api, message, deleted_number, query))

    assert [entry.outdated for entry in Entry.objects.all()] == [False] * expected_count


def test_deleted_version_leaves_no_fingerprint_and_is_not_reimported(user, stranger, worker):
    def build_export(secret, *extra_lines):
        return build_tavern_log(
            build_tavern_line("You", "Hello."),
            build_tavern_line("Mara", secret, 1, swipes=[secret, "Hm."]),
            *extra_lines,
        )

    for owner, secret in [(stranger, "9876"), (user, "1234")]:
        importer = Importer(create_api_client(owner), worker)
        job = importer(build_export(secret))
        assert_ok(delete_version(importer.api, importer.list_chats()[0].list_messages()[1], 0))
    assert dump_import_records(user)[0] == dump_import_records(stranger)[0]

    importer(build_export("1234", build_tavern_line("You", "More.", 2)))
    assert importer.list_texts() == [["Hello.", "Hm.", "More."]]

    importer.undo_import(job)
    importer(build_export("1234"))
    assert importer.list_texts() == [["Hello."]]
