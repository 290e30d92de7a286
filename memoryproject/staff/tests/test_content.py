import pytest
from django.contrib.auth.models import Permission

from conversations.models import Message, Version
from memoryproject.accounts.models import User
from memoryproject.staff import base_admin
from memoryproject.staff.models import ContentAccess
from tests.support.chat import build_history
from tests.support.users import create_page_client

CHATS_URL, MESSAGES_URL = "/admin/conversations/conversation/", "/admin/conversations/message/"


@pytest.fixture
def moderator(db):
    moderator = User.objects.create_user("moderator", is_staff=True)
    moderator.user_permissions.set(Permission.objects.filter(content_type__app_label="conversations"))
    return moderator


def test_content_access_requires_permission_and_is_logged(moderator, new_chat, user):
    new_chat(title="Private plans", messages=build_history("A secret"))
    version_url = f"/admin/conversations/version/{Version.objects.get().pk}/change/"
    pages = create_page_client(moderator)

    assert "Private plans" not in pages.get(CHATS_URL).text + pages.get(f"{CHATS_URL}?q=owner").text
    assert "A secret" not in pages.get(version_url, follow=True).text
    assert not ContentAccess.objects.exists()

    moderator.user_permissions.add(Permission.objects.get(codename="read_content"))

    assert "Private plans" in pages.get(CHATS_URL).text
    assert "A secret" in pages.get(version_url).text
    assert list(ContentAccess.objects.values_list("reader", "owner")) == [(moderator.pk, user.pk)] * 2


def test_content_access_log_is_read_only(staff, user):
    access = ContentAccess.objects.create(reader=staff, owner=user)
    url, pages = f"/admin/staff/contentaccess/{access.pk}", create_page_client(staff)

    assert pages.post(f"{url}/change/", {"description": "Nothing"}).status_code == 403
    assert pages.post(f"{url}/delete/", {"post": "yes"}).status_code == 403


def test_admin_forget_includes_fork_copies_and_delete_keeps_them(staff, new_chat):
    chat = new_chat(messages=build_history("one", "two"))
    fork, pages = chat.fork(chat.initial_messages[1]), create_page_client(staff)

    pages.post(MESSAGES_URL, {"action": "forget", "_selected_action": chat.initial_messages[0]["id"]})
    assert [message["forgotten"] for message in fork.list_messages()] == [True, False]

    pages.post(f"{MESSAGES_URL}{chat.initial_messages[1]['id']}/delete/", {"post": "yes"})
    assert [message["content"] for message in chat.list_messages()] == ["one"]

    pages.post(CHATS_URL, {"action": "delete_selected", "_selected_action": chat.id, "post": "yes"})
    assert not Message.objects.filter(conversation=chat.id).exists()
    assert [message["forgotten"] for message in fork.list_messages()] == [True, False]


def test_paginator_estimates_large_counts(new_chat):
    new_chat(messages=build_history(*["Hello"] * (base_admin.MAX_EXACT_COUNT + 1)))

    assert base_admin.EstimatingPaginator(Message.objects.order_by("pk"), 100).count >= base_admin.MAX_EXACT_COUNT
    assert base_admin.EstimatingPaginator(Message.objects.filter(position__lt=7).order_by("pk"), 100).count == 7
