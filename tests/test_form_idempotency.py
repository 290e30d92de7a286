"""A repeated form submission is applied once."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection, transaction
from django.urls import reverse
from django.utils import timezone

from characters.models import Character
from conversations.models import Conversation
from memoryproject.accounts.models import Token, lock_account
from memoryproject.core.drafts import CLEAR_DRAFTS_COOKIE
from memoryproject.core.idempotency import KEY_FIELD, RETENTION, WAIT_TIMEOUT_SECONDS
from memoryproject.core.models import FormSubmission
from memoryproject.core.tasks import poll_due_jobs
from memoryproject.llm.models import Connection
from tests.support.account import PopulatedAccount, find_marker_locations
from tests.support.chat import Chat, build_history
from tests.support.forms import open_form, parse_forms
from tests.support.routes import build_url, collect_ids, iterate_routes
from tests.support.server import wait_until
from tests.support.users import create_api_client, create_page_client

HTMX_HEADERS = {"HX-Request": "true", "Idempotency-Key": "0123456789abcdef"}


def test_every_post_form_on_every_page_has_its_own_key(staff, worker, model, settings):
    settings.RECALL_EMBEDDER = ""
    account, client = PopulatedAccount(staff, worker, model, "quokka"), create_page_client(staff)
    provider = Connection.objects.create(name="Local", kind="ollama", url=model.env["ANTHROPIC_BASE_URL"])
    listed_model = provider.models.create(name="small", context_tokens=8192)
    ids = collect_ids(account) | {"connections": provider.pk, "models": listed_model.pk}
    paths = [
        build_url(route, ids) for route in iterate_routes() if not route.startswith(("api/", "setup/", "password/"))
    ]
    responses = [client.get(path) for path in [*paths, reverse("admin:accounts_user_add")]]
    pages = [page for page in responses if not page.streaming and page.get("Content-Type", "").startswith("text/html")]

    # An htmx request gets its key from idempotency.js.
    forms = [form for page in pages for form in parse_forms(page) if not form.is_htmx]

    assert len({form.action for form in forms}) > 50
    assert [form.action for form in forms if KEY_FIELD not in form.values] == []
    assert len({form.values[KEY_FIELD][0] for form in forms}) == len(forms)


def test_every_post_form_in_every_template_renders_the_key():
    """Covers the forms that appear only in states that the furnished account does not reach."""
    templates = (Path(__file__).parents[1] / "templates").rglob("*.html")
    pattern = re.compile(r'<form[^\n]*?method="post".*?</form>', re.DOTALL)
    forms = [(path.name, form) for path in templates for form in pattern.findall(path.read_text())]

    assert len(forms) > 50
    assert [name for name, form in forms if "{% csrf_token %}" not in form] == []


def test_repeated_submission_redirects_to_the_first_result(pages):
    form = open_form(pages, "/characters/new")

    first, second = form.submit(name="Mara"), form.submit(name="Mara")

    assert first.url == second.url == Character.objects.get().get_absolute_url()


def test_concurrent_submissions_are_applied_once(user):
    form = open_form(create_page_client(user), "/characters/new")
    clients = [create_page_client(user) for _ in range(4)]

    def submit_form(client):
        try:
            return client.post(form.action, form.values | {"name": "Mara"}).url
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool, transaction.atomic():
        # The lock keeps the first request in its view while the others arrive.
        lock_account(user.pk)
        urls = pool.map(submit_form, clients)
        wait_until(FormSubmission.objects.exists, 20)

    assert set(urls) == {Character.objects.get().get_absolute_url()}


def test_new_key_or_different_values_make_a_new_submission(pages):
    form = open_form(pages, "/characters/new")

    form.submit(name="Mara")
    form.submit(name="Tom")
    open_form(pages, "/characters/new").submit(name="Mara")

    assert sorted(Character.objects.values_list("name", flat=True)) == ["Mara", "Mara", "Tom"]


def test_key_is_scoped_to_its_account(pages, stranger):
    form = open_form(pages, "/characters/new")
    form.submit(name="Mara")

    create_page_client(stranger).post(form.action, form.values | {"name": "Mara"})

    assert Character.objects.filter(owner=stranger).count() == 1


def test_reload_makes_no_second_token_and_stores_no_secret(pages):
    form = open_form(pages, "/settings/tokens")
    secret = form.submit(name="quokka").context["secret"]

    reloaded = pages.get(form.submit(name="quokka").url)

    assert Token.objects.count() == 1
    assert "already submitted" in reloaded.text and secret not in reloaded.text
    assert find_marker_locations(secret) == find_marker_locations(form.values[KEY_FIELD][0]) == set()
    assert find_marker_locations("quokka") == {Token._meta.db_table}


def test_reload_after_validation_error_shows_the_error_again(pages):
    form = open_form(pages, "/characters/new")

    for _ in range(2):
        assert "name" in form.submit(name="", description="A sailor.").context["form"].errors
    assert not FormSubmission.objects.exists()


def test_repeated_htmx_request_forks_once(user, pages):
    message = Chat(create_api_client(user), messages=build_history("Hello.", "Hi.")).initial_messages[1]

    first, second = (pages.post(f"/messages/{message['id']}/fork", headers=HTMX_HEADERS) for _ in range(2))

    assert first["HX-Redirect"] == second["HX-Redirect"]
    assert Conversation.objects.count() == 2


def test_repeated_diary_entry_is_added_once(user, pages):
    character = Character.objects.create(owner=user, name="Mara")
    form = open_form(pages, reverse("diary", args=[character.pk]), reverse("add_diary_entry", args=[character.pk]))

    assert [form.submit(content="We met.").status_code for _ in range(2)] == [302, 302]
    assert character.diary.count() == 1


def test_submission_that_never_finished_is_not_applied_again(pages):
    form = open_form(pages, "/characters/new")
    form.submit(name="Mara")
    FormSubmission.objects.update(applied=False, created_at=timezone.now() - timedelta(seconds=WAIT_TIMEOUT_SECONDS))

    assert form.submit(name="Mara").status_code == 409
    assert Character.objects.count() == 1


def test_malformed_key_is_refused(pages):
    response = pages.post("/characters/new", {"name": "Mara", KEY_FIELD: "short"}, headers={"HX-Request": "true"})

    assert (response.status_code, response.json()["code"]) == (400, "invalid_idempotency_key")


@pytest.mark.parametrize(("age", "expected_count"), [(RETENTION / 2, 1), (RETENTION, 0)])
def test_sweep_deletes_expired_submissions(pages, age, expected_count):
    open_form(pages, "/characters/new").submit(name="Mara")
    FormSubmission.objects.update(created_at=timezone.now() - age)

    poll_due_jobs()

    assert FormSubmission.objects.count() == expected_count


def test_erasure_from_another_browser_deletes_keys_and_drafts(user, pages):
    assert CLEAR_DRAFTS_COOKIE not in open_form(pages, "/characters/new").submit(name="Mara").cookies

    erased = open_form(create_page_client(user), "/settings/data").submit(confirm=user.username)

    assert not FormSubmission.objects.exists()
    assert erased.cookies[CLEAR_DRAFTS_COOKIE].value == pages.get("/").cookies[CLEAR_DRAFTS_COOKIE].value == "1"
