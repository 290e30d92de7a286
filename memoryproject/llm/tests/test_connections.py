from decimal import Decimal

import pytest
from django.core import serializers

from memoryproject.llm.errors import ModelError, PromptTooLongError
from memoryproject.llm.messages import PromptMessage
from memoryproject.llm.models import Connection, ListedModel
from memoryproject.llm.routing import describe_hosts, load_routes, resolve_model
from tests.support.refusals import expect_refusal
from tests.support.users import create_api_client, create_page_client

from .helpers import request_text


@pytest.fixture
def post_connection(standin, staff):
    def post_connection(kind="claude", **fields):
        return create_api_client(staff).post(
            "/api/connections", {"kind": kind, "url": standin.url, "key": standin.key} | fields
        )

    return post_connection


def get_role_model_names():
    return [resolve_model(role).name for role in ("chat", "fast", "review", "writer")]


def test_claude_connection_assigns_all_roles(standin, staff):
    assert load_routes().uses_starter
    form = {"kind": "claude", "url": f"{standin.url}/v1/", "key": f" {standin.key}\n", "take_roles": "on"}

    page = create_page_client(staff).post("/settings/models", form, follow=True)

    assert "Claude is connected and in use" in page.text
    assert get_role_model_names() == ["claude-sonnet-5-6", "claude-haiku-5-5", "claude-sonnet-5-6", "claude-sonnet-5-6"]
    assert not load_routes().uses_starter
    assert describe_hosts() == f"{standin.url.removeprefix('http://')} (claude-sonnet-5-6, claude-haiku-5-5)"
    assert resolve_model("fast").compute_cost(1_000_000, 1_000_000) == Decimal("0.6")
    assert request_text(staff).text == standin.default


def test_key_is_never_stored_or_returned_as_plaintext(post_connection, standin, staff):
    create_response, pages = post_connection(), create_page_client(staff)
    pk, encrypted_key = create_response.data["id"], Connection.objects.get().sealed_key
    paths = ["/settings/models", f"/settings/models/connections/{pk}", f"/api/connections/{pk}"]
    responses = [pages.get(path) for path in [*paths, "/admin/llm/connection/", f"/admin/llm/connection/{pk}/change/"]]

    assert {response.status_code for response in responses} == {200}
    for response in [create_response, *responses]:
        assert standin.key not in response.text
        assert encrypted_key not in response.text
    assert standin.key not in serializers.serialize("json", Connection.objects.all()) + repr(resolve_model("chat"))


def test_stored_key_is_not_sent_to_changed_url(post_connection, standin, staff):
    path, api = f"/api/connections/{post_connection().data['id']}", create_api_client(staff)
    new_url_fields = {"url": f"{standin.url}/other"}
    assert api.patch(path, new_url_fields).data["code"] == "api_key_required"
    assert api.patch(path, {"name": "Renamed", "url": f"{standin.url}/"}).data["has_key"]
    assert not api.patch(path, new_url_fields | {"key": ""}).data["has_key"]


def test_edit_connection_rejects_wrong_key_on_every_route(post_connection, standin, staff):
    pk, pages = post_connection().data["id"], create_page_client(staff)
    fields = {"name": "Renamed", "url": standin.url, "key": "sk-wrong"}

    assert (
        "did not accept the API key" in create_api_client(staff).patch(f"/api/connections/{pk}", fields).data["error"]
    )
    assert "did not accept the API key" in pages.post(f"/settings/models/connections/{pk}", fields).text
    assert pages.post(f"/admin/llm/connection/{pk}/change/", fields).status_code == 403

    assert Connection.objects.get().name == "Claude"
    assert request_text(staff).text == standin.default


def test_edit_connection_saves_accepted_key(post_connection, standin, staff):
    path, api = f"/api/connections/{post_connection().data['id']}", create_api_client(staff)
    assert not api.patch(path, {"key": ""}).data["has_key"]

    assert api.patch(path, {"key": standin.key}).data["has_key"]
    assert request_text(staff).text == standin.default


def test_connection_without_key_ignores_environment_key(post_connection, standin, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-shell")
    assert post_connection("ollama", key="").status_code == 201
    assert "shell" not in str(standin.access_log)


def test_changed_secret_key_makes_api_key_unreadable_without_fallback(post_connection, staff, settings):
    post_connection()
    old_secret_key, settings.SECRET_KEY = settings.SECRET_KEY, "another"
    with expect_refusal("model_key_unreadable", ModelError):
        request_text(staff)
    settings.SECRET_KEY_FALLBACKS = [old_secret_key]
    assert request_text(staff).text


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"key": "sk-wrong"}, "model_key_rejected"),
        ({"key": ""}, "api_key_required"),
        ({"key": "sk-…"}, "invalid_api_key"),
        ({"url": "ftp://127.0.0.1"}, "invalid_base_url"),
        ({"url": "http://127.0.0.1:port"}, "invalid_base_url"),
        ({"url": "http://me:secret@127.0.0.1"}, "invalid_base_url"),
        ({"kind": "compatible", "url": ""}, "base_url_required"),
    ],
)
def test_invalid_connection_is_not_stored(post_connection, fields, code):
    assert post_connection(**fields).data["code"] == code
    assert not Connection.objects.exists()


def test_openrouter_provides_prices_and_receives_cache_breakpoints(post_connection, standin, staff):
    pricing = {"prompt": "0.000002", "completion": "0.00001"}
    names = ["anthropic/claude-sonnet-4.6", "anthropic/claude-sonnet-5.6", "anthropic/claude-haiku-5.5"]
    standin.model_entries = [{"id": name, "context_length": 500_000, "pricing": pricing} for name in names]
    standin.model_entries.append({"id": "openrouter/auto", "pricing": {"prompt": "-1"}})
    post_connection("openrouter")

    assert get_role_model_names()[:2] == names[1:]
    assert (resolve_model("chat").context_tokens, resolve_model("chat").compute_cost(10**6, 10**6)) == (500_000, 12)
    request_text(staff, PromptMessage("user", "Hello", cache=True))
    assert standin.requests[0].blocks == [("user", "Hello", True)]


def test_unknown_models_require_manual_role_assignment(post_connection, standin, staff):
    standin.model_entries = [{"id": "large"}, {"id": "small"}]
    post_connection("compatible")
    assert load_routes().uses_starter

    small_model_id = ListedModel.objects.get(name="small").pk
    create_page_client(staff).post("/settings/models/roles", {"chat": small_model_id})
    assert get_role_model_names() == ["small"] * 4
    assert create_api_client(staff).patch("/api/roles", {"chat": None}).data["chat"] is None
    assert load_routes().uses_starter


def test_unlisted_model_can_be_added_by_name(post_connection):
    post_connection("compatible", model="hidden")
    assert get_role_model_names() == ["hidden"] * 4


def test_oversized_prompt_is_not_sent_to_ollama(post_connection, standin, staff):
    post_connection("ollama")
    with pytest.raises(PromptTooLongError):
        request_text(staff, PromptMessage("user", "word " * 5000))
    assert standin.requests == []


def test_refresh_keeps_edited_fields(post_connection, standin, staff):
    pk, api = post_connection("compatible").data["id"], create_api_client(staff)
    listed_model = api.get(f"/api/listed-models?connection={pk}").data["results"][0]
    api.patch(f"/api/listed-models/{listed_model['id']}", {"context_tokens": 20_000, "input_price": "3"})
    standin.model_entries = [{"id": "stand-in"}, {"id": "new"}]

    assert api.post(f"/api/connections/{pk}/refresh").data == {"added": 1}
    assert (resolve_model("chat").context_tokens, resolve_model("chat").compute_cost(10**6, 0)) == (20_000, 3)
    assert api.post("/api/listed-models", {"connection": pk, "name": "newer"}).status_code == 201
    assert api.post("/api/listed-models", {"connection": pk, "name": "newer"}).status_code == 400


def test_connection_test_reports_each_outcome(post_connection, standin, staff):
    path, pages = f"/settings/models/connections/{post_connection().data['id']}/test", create_page_client(staff)
    assert "It works: claude-sonnet-5-6" in pages.post(path).text
    standin.queue_failure("garbage", schema_name="SumOutput")
    assert "no structured answer" in pages.post(path).text
    standin.queue_failure("no_credit")
    assert "out of credit" in pages.post(path).text


def test_effort_is_omitted_for_model_that_rejects_it(post_connection, standin, staff):
    post_connection(model="claude-haiku-4-5")
    assert request_text(staff).text == standin.default
    assert len(standin.requests) == 1

    ListedModel.objects.update(reported_capabilities={})
    assert request_text(staff).text == standin.default
    assert ["effort" in request.body["output_config"] for request in standin.requests] == [False, True, False]


def test_connection_routes_require_staff(post_connection, api, pages):
    pk, model_id = post_connection().data["id"], ListedModel.objects.first().pk
    paths = ["", "/roles", *(f"/{model_id}{suffix}" for suffix in ("", "/test", "/delete"))]
    paths += [f"/connections/{pk}{suffix}" for suffix in ("", "/add", "/test", "/refresh", "/delete")]
    assert {pages.post(f"/settings/models{path}").status_code for path in paths} == {403}
    assert {api.get(f"/api/{path}").status_code for path in ("connections", "listed-models", "roles")} == {403}
    assert [entry["roles"] for entry in api.get("/api/models").data["results"]] == [
        ["chat", "review", "writer"],
        ["fast"],
    ]
