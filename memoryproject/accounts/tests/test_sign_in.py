import time_machine
from django.test import Client
from django.utils import timezone

from memoryproject.accounts.actions import get_setup_path
from memoryproject.accounts.models import Session, User
from tests.support.users import PASSWORD, create_page_client

SIGN_UP_DATA = {"username": "first", "password1": PASSWORD, "password2": PASSWORD, "time_zone": "Europe/Berlin"}


def sign_in(client, name, password):
    return client.post("/sign-in", {"username": name, "password": password})


def test_setup_link_creates_only_one_staff_account(db, client):
    path = get_setup_path()

    assert client.post(path, SIGN_UP_DATA).status_code == 302
    assert client.get("/settings").status_code == 200
    Client().post(path, SIGN_UP_DATA | {"username": "second"})

    account = User.objects.get()
    assert (account.username, account.is_staff, account.time_zone) == ("first", True, "Europe/Berlin")
    assert get_setup_path() is None


def test_invalid_setup_key_creates_no_account(db, client):
    assert client.post("/setup/" + "0" * 32, SIGN_UP_DATA).status_code == 404
    assert not User.objects.exists()


def test_sign_up_requires_signup_open_setting(db, client, settings):
    assert client.post("/sign-up", SIGN_UP_DATA).status_code == 404

    settings.SIGNUP_OPEN = True
    client.post("/sign-up", SIGN_UP_DATA | {"time_zone": "../../etc"})

    account = User.objects.get()
    assert (account.is_staff, account.time_zone) == (False, "UTC")


def test_username_is_case_insensitive(user, client):
    assert sign_in(client, "Owner", PASSWORD).status_code == 302


def test_lockout_counts_failures_across_username_case(user, client):
    for name in ["owner", "Owner", "OWNER", "oWner", "owneR"]:
        sign_in(client, name, "a guess")

    assert sign_in(client, "owner", PASSWORD).status_code == 429
    admin_response = client.post("/admin/login/", {"username": "owner", "password": PASSWORD})
    assert admin_response.status_code == 429

    with time_machine.travel(timezone.now() + timezone.timedelta(minutes=6)):
        assert sign_in(client, "owner", PASSWORD).status_code == 302


def test_pages_require_authentication(db, client):
    assert client.get("/settings").url == "/sign-in?next=/settings"
    assert client.get("/settings", headers={"HX-Request": "true"}).status_code == 401


def test_pages_set_strict_csp_and_no_store(pages):
    response = pages.get("/settings")

    assert "default-src 'self'" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert response["Cache-Control"] == "no-store"


def test_periodic_poll_deletes_expired_sessions(user, stranger, worker):
    create_page_client(user), create_page_client(stranger)
    Session.objects.for_user(user).update(expire_date=timezone.now())

    worker.poll_and_run()

    assert [session.owner for session in Session.objects.all()] == [stranger]
