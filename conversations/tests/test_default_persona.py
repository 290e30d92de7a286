import json
from importlib import import_module

import pytest
from django.db import connection

from conversations.imports.tests.samples import Importer, build_tavern_line, build_tavern_log, build_zip
from conversations.models import Conversation
from tests.support.account import download_export, read_zip_members
from tests.support.chat import assert_ok
from tests.support.users import create_api_client


def create_default_persona(api, name):
    return assert_ok(api.post("/api/personas", {"name": name, "is_default": True}))["id"]


def get_user_name(chat):
    return chat.send_turn("Hello")["message"]["name"]


@pytest.fixture
def start_role_play(new_chat, create_character):
    keeper_id = create_character("Keeper", first_mes="Hello, {{user}}.")
    return lambda: new_chat(characters=[keeper_id])


def test_changing_default_persona_affects_only_new_chats(start_role_play, api, pages):
    without_persona = start_role_play()
    create_default_persona(api, "Rin")
    rin_chat = start_role_play()
    tam_id = create_default_persona(api, "Tam")
    tam_chat = start_role_play()

    forks = [chat.fork(chat.initial_messages[0]) for chat in [without_persona, rin_chat]]
    assert [get_user_name(chat) for chat in [without_persona, rin_chat, tam_chat]] == ["owner", "Rin", "Tam"]
    assert [get_user_name(fork) for fork in forks] == ["owner", "Rin"]
    assert "Your default, Tam" not in pages.get(f"/chats/{without_persona.id}/settings").text

    assert_ok(api.delete(f"/api/personas/{tam_id}"))
    create_default_persona(api, "Sol")
    assert [get_user_name(chat) for chat in [without_persona, rin_chat, tam_chat]] == ["owner", "Rin", "owner"]


def test_imported_chat_keeps_default_persona_of_import_time(api, worker, model):
    create_default_persona(api, "Rin")
    importer = Importer(api, worker)
    importer(build_tavern_log(build_tavern_line("You", "Hi"), build_tavern_line("Mara", "Ahoy")))

    create_default_persona(api, "Tam")

    assert get_user_name(importer.list_chats()[0]) == "Rin"


@pytest.mark.parametrize(("is_legacy_format", "expected_name"), [(True, "Rin"), (False, "stranger")])
def test_account_import_keeps_persona_that_chat_used(
    start_role_play, api, stranger, worker, is_legacy_format, expected_name
):
    start_role_play()
    create_default_persona(api, "Rin")
    members = read_zip_members(download_export(api))
    if is_legacy_format:
        manifest = json.loads(members["account.json"])
        del manifest["chats_store_persona"]
        members["account.json"] = json.dumps(manifest).encode()
    importer = Importer(create_api_client(stranger), worker)
    create_default_persona(importer.api, "Tam")

    importer(build_zip(members))

    assert get_user_name(importer.list_chats()[0]) == expected_name


def test_migration_stores_default_persona_in_role_play_only(start_role_play, chat, api, stranger):
    role_play = start_role_play()
    create_default_persona(create_api_client(stranger), "Tam")
    rin_id = create_default_persona(api, "Rin")

    with connection.cursor() as cursor:
        cursor.execute(import_module("characters.migrations.0002_store_default_persona").STORE_DEFAULT_PERSONA)

    assert dict(Conversation.objects.values_list("pk", "persona")) == {role_play.id: rin_id, chat.id: None}
