"""Deletion removes all data: each test stores a marker, asserts that it is present, deletes, and searches again."""

import logging
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client

from conversations.imports.tests.samples import build_chatgpt_chat
from memoryproject.accounts import registry
from memoryproject.accounts.erasure import count_rows
from memoryproject.accounts.models import ErasureReceipt, Session, User
from memoryproject.core.logs import ContentFreeFormatter
from memoryproject.staff.models import ContentAccess

from .support.account import PopulatedAccount, download_export, find_marker_locations, read_zip_members
from .support.chat import Chat, assert_ok, build_history, run_paused_in_thread
from .support.users import PASSWORD, create_api_client, create_page_client

MARKER = "quokka"


def test_every_table_is_declared(db):
    models = {model._meta.db_table: model for model in apps.get_models(include_auto_created=True)}

    assert {*connection.introspection.table_names()} - {*models} == {"django_migrations"}
    assert [table for table, model in models.items() if not registry.is_registered(model)] == []


def test_no_impersonal_table_references_personal_table():
    personal = {table.model for table in registry.get_tables().values()}
    impersonal = {*apps.get_models(include_auto_created=True)} - personal

    assert [field for model in impersonal for field in model._meta.fields if field.related_model in personal] == []


@pytest.fixture
def account(db, worker, model, settings, caplog):
    settings.RECALL_EMBEDDER = ""
    caplog.set_level(logging.INFO)
    caplog.handler.setFormatter(ContentFreeFormatter())
    user = User.objects.create_user(f"{MARKER}-name", f"{MARKER}@example.org", PASSWORD, first_name=MARKER)
    return PopulatedAccount(user, worker, model, MARKER)


def test_erase_account_removes_all_data_during_running_jobs(account, staff, stranger, worker, model, caplog, settings):
    user, api, admin = account.user, account.api, create_page_client(staff)
    other_chat = Chat(create_api_client(stranger), messages=build_history("A neighbour's words."))
    create_page_client(user)
    Client().post("/sign-in", {"username": user.username.upper(), "password": "wrong"})
    for action in ("disable_selected", "enable_selected"):
        admin.post("/admin/accounts/user/", {"action": action, "_selected_action": user.pk})
    create_page_client(user)
    api.get("/api/memory/search", {"q": MARKER})
    assert_ok(
        api.post(
            f"/api/stories/{assert_ok(api.post('/api/stories', {'title': MARKER, 'premise': MARKER}))['id']}/generate",
            {},
        )
    )
    [story_task] = worker.drain_queues(["model"])
    account.importer.start_import([build_chatgpt_chat("waiting", MARKER)], f"{MARKER}.json")
    Chat(api, messages=build_history(f"{MARKER} waits to be indexed"))
    expected_locations = {
        "accounts_user",
        "axes_accessattempt",
        "django_admin_log",
        "uploads",
        "imports_import",
        "imports_skip",
    }
    expected_locations |= {"conversations_version", "characters_loreentry", "recall_page", "diary_entry", "facts_fact"}
    assert expected_locations | {"profile_change", "summary_summarypart", "stories_chapter"} <= find_marker_locations(
        MARKER
    )
    assert {"accounts.session", "recall.passage", "recall.job", "llm.usage"} <= {*count_rows(user)}
    other_counts = count_rows(stranger)

    model.queue_reply(f"A reply about {MARKER} that is still being written")
    with (
        run_paused_in_thread(model.pause_response(), worker.run_task, story_task),
        run_paused_in_thread(model.pause_response(), account.chat.post, MARKER),
    ):
        receipt = assert_ok(api.delete("/api/account", {"confirm": user.username}))
        assert find_marker_locations(MARKER) == set()
    worker.poll_and_run()

    assert (find_marker_locations(MARKER), count_rows(user)) == (set(), {})
    assert MARKER not in caplog.text.lower()
    assert [path for path in Path(settings.MEDIA_ROOT).rglob("*") if path.is_file()] == []
    assert Session.objects.count() == 1
    assert ErasureReceipt.objects.get(pk=receipt["id"]).row_counts["conversations.conversation"] == 6
    assert api.get("/api/account").status_code == 401
    assert other_chat.list_texts() == ["A neighbour's words."]
    assert other_counts["conversations.message"] == count_rows(stranger)["conversations.message"]


@pytest.mark.parametrize("target", ["message", "chat", "character"])
def test_delete_removes_marker_from_storage_export_and_logs(account, worker, caplog, target):
    url, markers, expected = {
        "message": (
            f"/api/messages/{account.message['id']}",
            [account.message_marker],
            {"conversations_version", "facts_fact", "profile_item", "profile_change", "summary_summarypart"},
        ),
        "chat": (
            account.chat.url,
            [account.chat_marker, account.message_marker],
            {"conversations_conversation", "recall_page"},
        ),
        "character": (
            f"/api/characters/{account.character.pk}",
            [account.character_marker],
            {"characters_cardremainder", "characters_loreentry", "diary_entry", "imports_skip", "uploads"},
        ),
    }[target]
    assert expected <= find_marker_locations(markers[0])

    assert_ok(account.api.delete(url))
    worker.poll_and_run()

    exported = b"".join(read_zip_members(download_export(account.api)).values())
    for marker in markers:
        assert find_marker_locations(marker) == set()
        assert marker.encode() not in exported + caplog.text.encode()
    assert account.question_chat.list_texts()[0] == f"And {MARKER}?"


@pytest.mark.parametrize("body", [{}, {"confirm": "stranger"}, {"confirm": ["owner"]}])
def test_erase_account_requires_matching_username(api, body):
    assert api.delete("/api/account", body).status_code == 400
    assert api.get("/api/account").status_code == 200


def test_last_staff_account_cannot_be_erased_while_users_exist(staff, user):
    response = create_api_client(staff).delete("/api/account", {"confirm": "staff"})

    assert (response.status_code, User.objects.count()) == (409, 2)


def test_admin_shows_row_counts_and_erases_account(staff, user, api):
    Chat(api, messages=build_history("One", "Two", "Three"))
    reader = User.objects.create_superuser("reader")
    ContentAccess.objects.create(reader=reader, owner=staff, description="Message 1")
    admin, url = create_page_client(staff), f"/admin/accounts/user/{user.pk}/"

    assert '<td>Messages</td><td class="number">3</td>' in admin.get(f"{url}delete/").text
    assert b"Three" in read_zip_members(admin.post(f"{url}export/").getvalue())["tables/conversations.version.jsonl"]
    for fields in [{}, {"confirm": "reader"}]:
        assert "Nothing was erased" in admin.post(f"{url}delete/", fields).text
    receipt_page = admin.post(f"{url}delete/", {"confirm": "owner"}, follow=True)
    admin.post(f"/admin/accounts/user/{reader.pk}/delete/", {"confirm": "reader"})

    assert '<td>Messages</td><td class="number">3</td>' in receipt_page.text
    assert (find_marker_locations("owner"), find_marker_locations("reader")) == (set(), set())
    assert [receipt.requested_by for receipt in ErasureReceipt.objects.all()] == ["staff", "staff"]
    assert ContentAccess.objects.get().reader is None


def test_admin_export_and_erase_require_permissions(staff, user):
    limited_staff = User.objects.create_user("junior", is_staff=True)
    limited_staff.user_permissions.add(Permission.objects.get(codename="view_user"))
    admin, url = create_page_client(limited_staff), "/admin/accounts/user/{}/{}/"
    assert [admin.post(url.format(user.pk, action)).status_code for action in ("export", "delete")] == [403, 403]

    limited_staff.user_permissions.add(Permission.objects.get(codename="delete_user"))

    responses = [admin.post(url.format(other.pk, "delete"), {"confirm": other.username}) for other in (staff, user)]
    assert [response.status_code for response in responses] == [403, 302]


def test_receipt_counts_rows_deleted_by_database_cascade(account):
    pages = create_page_client(account.user)
    expected_counts = count_rows(account.user)
    assert {"recall.passage", "recall.audience"} <= expected_counts.keys()

    response = pages.post("/settings/data", {"confirm": account.user.username})

    assert ErasureReceipt.objects.get().row_counts == expected_counts
    assert f'<td>Indexed passages</td><td class="number">{expected_counts["recall.passage"]}</td>' in response.text
    assert sum(row_count for _, row_count in response.context["row_counts"]) == sum(expected_counts.values())


def test_erase_account_command_requires_yes_flag(user, capsys):
    with pytest.raises(CommandError, match="Nothing was erased"):
        call_command("erase_account", "owner")
    assert User.objects.exists()

    call_command("erase_account", "owner", "--yes")

    assert str(ErasureReceipt.objects.get().pk) in capsys.readouterr().out
    assert not User.objects.exists()
