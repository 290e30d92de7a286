from decimal import Decimal

import pytest
from django.contrib.auth.models import Group, Permission
from django.core.management.sql import emit_post_migrate_signal
from django.db.migrations.loader import MigrationLoader
from django.test import Client

from conversations.models import TitleJob
from memoryproject.accounts.models import User
from memoryproject.llm.models import Usage
from memoryproject.staff.groups import STAFF_PERMISSIONS
from memoryproject.staff.models import ContentAccess
from tests.support.users import create_page_client

USERS_URL = "/admin/accounts/user/"
NEW_PASSWORD = {"new_password1": "a new way in", "new_password2": "a new way in"}


@pytest.fixture
def admin(staff):
    return create_page_client(staff)


@pytest.fixture
def account_manager(db):
    """A staff member with only the permissions to view, add and change users."""
    account_manager = User.objects.create_user("account_manager", is_staff=True)
    account_manager.user_permissions.set(
        Permission.objects.filter(codename__in=["view_user", "add_user", "change_user"])
    )
    return account_manager


def set_password_via_link(link, **fields):
    client = Client()
    client.post(client.get(link, follow=True).request["PATH_INFO"], NEW_PASSWORD | fields)
    return client


def test_invitation_link_works_once(admin):
    link = admin.post(f"{USERS_URL}add/", {"username": "guest"}).context["link"]

    assert set_password_via_link(link).get("/settings").context["user"].username == "guest"
    assert set_password_via_link(link).get("/settings").status_code == 302
    assert "taken" in admin.post(f"{USERS_URL}add/", {"username": "GUEST"}).text


def test_disabled_account_is_rejected_until_enabled(admin, user, api, pages):
    admin.post(USERS_URL, {"action": "disable_selected", "_selected_action": user.pk})
    assert (api.get("/api/account").status_code, pages.get("/settings").status_code) == (401, 302)

    admin.post(USERS_URL, {"action": "enable_selected", "_selected_action": user.pk})
    assert api.get("/api/account").status_code == 200


def test_reset_invalidates_credentials_and_is_logged(admin, staff, user, api, pages):
    link = admin.post(f"{USERS_URL}{user.pk}/password/").context["link"]

    assert (api.get("/api/account").status_code, pages.get("/settings").status_code) == (401, 302)
    assert set_password_via_link(link).get("/settings").context["user"] == user
    assert list(ContentAccess.objects.values_list("reader", "owner")) == [(staff.pk, user.pk)]


def test_account_manager_cannot_escalate_privileges(account_manager, staff, user):
    pages = create_page_client(account_manager)
    escalation_data = {"username": "owner", "is_active": "on", "is_superuser": "on", "is_staff": "on"}

    assert pages.post(f"{USERS_URL}{user.pk}/password/").status_code == 400
    assert pages.post(f"{USERS_URL}{staff.pk}/password/").status_code == 403
    pages.post(USERS_URL, {"action": "disable_selected", "_selected_action": staff.pk})
    response = pages.post(
        f"{USERS_URL}{user.pk}/change/", escalation_data | {"date_joined_0": "2026-01-01", "date_joined_1": "1:00"}
    )

    assert response.status_code == 302
    assert list(User.objects.filter(is_superuser=True, is_active=True)) == [staff]


def test_user_list_shows_cost_per_account(admin, user):
    for cost in ["1.25", "2.5"]:
        Usage.objects.create(owner=user, purpose="reply", model="a", cost=Decimal(cost))

    assert "$3.75" in admin.get(USERS_URL).text


def test_stuck_work_is_listed_and_can_be_retried(admin, chat, model, worker):
    chat.send("Help me plan a new kitchen")
    worker.drain_queues()
    TitleJob.objects.update(attempts=3, due_at=None)
    assert ("titles", "Chat titles", 1) in admin.get("/admin/stuck-work/").context["rows"]

    admin.post("/admin/stuck-work/", {"retry": "titles"})
    model.queue_output("Title", {"title": "Kitchen"})
    worker.poll_and_run()

    assert chat.get_details()["title"] == "Kitchen"


@pytest.mark.parametrize(("browser_zone", "expected_zone"), [("Asia/Tokyo", "Asia/Tokyo"), ("../etc", "UTC")])
def test_invitation_stores_browser_time_zone(admin, browser_zone, expected_zone):
    set_password_via_link(admin.post(f"{USERS_URL}add/", {"username": "guest"}).context["link"], time_zone=browser_zone)
    guest = User.objects.get(username="guest")
    assert (guest.time_zone, guest.has_usable_password()) == (expected_zone, True)

    set_password_via_link(admin.post(f"{USERS_URL}{guest.pk}/password/").context["link"], time_zone="Europe/Berlin")

    assert User.objects.get(username="guest").time_zone == expected_zone


def test_staff_group_member_reaches_audit_trail_and_erasure(staff, user, api):
    Group.objects.all().delete()
    emit_post_migrate_signal(0, False, "default")
    group = Group.objects.get(name="Staff")
    assert group.permissions.count() == sum(map(len, STAFF_PERMISSIONS.values()))
    member = User.objects.create_user("member", is_staff=True)
    member.groups.add(group)
    pages, audit_url = create_page_client(member), "/admin/profile/change/?q=owner"
    api.put("/api/memory", {"user_name": "Ada"})

    for path in [USERS_URL, f"{USERS_URL}{user.pk}/change/"]:
        page = pages.get(path).text
        assert f'href="{audit_url}"' in page
        assert f'href="{USERS_URL}{user.pk}/delete/"' in page
    assert "Ada" in pages.get(audit_url).text

    confirmation_url = pages.post(USERS_URL, {"action": "erase_selected", "_selected_action": user.pk}).url
    assert "Changes to the profile" in pages.post(confirmation_url, {"confirm": "owner"}, follow=True).text
    assert not User.objects.filter(pk=user.pk).exists()


def test_migrate_keeps_edited_staff_group(db):
    emit_post_migrate_signal(0, False, "default")
    group = Group.objects.get(name="Staff")
    group.permissions.remove(group.permissions.get(codename="read_content"))

    emit_post_migrate_signal(0, False, "default")

    assert not group.permissions.filter(codename="read_content").exists()


def test_erase_action_requires_one_account(admin, user, stranger):
    selection = {"action": "erase_selected", "_selected_action": [user.pk, stranger.pk]}

    assert "Select one account" in admin.post(USERS_URL, selection, follow=True).text


def test_links_are_hidden_without_permission(account_manager, user):
    for path in [USERS_URL, f"{USERS_URL}{user.pk}/change/"]:
        page = create_page_client(account_manager).get(path).text
        assert "Export or erase" in page
        assert "Profile changes" not in page
        assert "erase_selected" not in page


@pytest.mark.parametrize("group_exists", [True, False])
def test_staff_group_has_permissions_of_renamed_models(db, group_exists):
    emit_post_migrate_signal(0, False, "default")
    for old_name, new_name in [("receipt", "erasurereceipt"), ("reading", "contentaccess")]:
        assert Permission.objects.filter(codename=f"view_{new_name}").update(codename=f"view_{old_name}") == 1
    if not group_exists:
        Group.objects.all().delete()
    migrations = MigrationLoader(None).disk_migrations
    renames = [migrations["accounts", "0003_rename_receipt"], migrations["staff", "0002_rename_reading"]]

    emit_post_migrate_signal(0, False, "default", plan=[(migration, False) for migration in renames])

    codenames = Group.objects.get(name="Staff").permissions.values_list("codename", flat=True)
    assert {"view_erasurereceipt", "view_contentaccess"} <= set(codenames)
