import pytest

from conversations.models import Message
from tests.support.chat import assert_ok
from tests.support.learning import build_profile_change, filter_requests, get_profile, queue_profile_changes
from tests.support.users import create_api_client, create_page_client

FULL_PROFILE = {
    "memory_content": "User: Ada\nRole: Architect\n\n  Keep <b>this</b> as it is.\n",
    "user_name": "Ada",
    "user_role": "Architect",
    "preferences": {"response_style": "brief", "emoji": False},
    "interests": ["bridges", "moss"],
    "patterns": [{"type": "workflow", "description": "Sketches before measuring"}],
    "context": [{"key": "project", "value": "A footbridge", "expires_at": "2999-01-01T00:00:00Z"}],
}


def build_analyze_body(*texts, **fields):
    parts = [{"id": f"msg-{text}", "role": "user", "parts": [{"type": "text", "text": text}]} for text in texts]
    return {"messages": parts, **fields}


def test_empty_profile_has_every_field(api):
    empty = get_profile(api)
    assert {*FULL_PROFILE, "token_count", "total_updates", "last_analysis_at", "formatted"} == set(empty)
    assert (empty["memory_content"], empty["token_count"]) == ("", 0)


def test_put_stores_given_fields_and_keeps_omitted_ones(api):
    assert assert_ok(api.put("/api/memory", FULL_PROFILE))["data"].items() >= FULL_PROFILE.items()
    assert get_profile(api)["formatted"].count("Ada") == 1

    assert_ok(api.put("/api/memory", {"interests": ["moss"], "user_role": None}))
    assert (
        get_profile(api).items()
        >= (FULL_PROFILE | {"interests": ["moss"], "user_role": None, "total_updates": 2}).items()
    )


def test_put_of_get_response_changes_nothing(api, model):
    queue_profile_changes(
        model,
        build_profile_change("I sail", "interest", "sailing"),
        build_profile_change("I sail", "context", "a race", key="now"),
    )
    assert_ok(api.post("/api/memory/analyze", build_analyze_body("I sail")))
    before = get_profile(api)
    assert assert_ok(api.put("/api/memory", before))["data"] == before


@pytest.mark.parametrize(
    "body",
    [{"memory_content": "word " * 700}, {"user_name": "Bo", "interests": [f"topic {number}" for number in range(250)]}],
)
def test_put_rejects_more_than_600_tokens_and_writes_nothing(api, body):
    assert_ok(api.put("/api/memory", {"user_name": "Ada"}))
    response = api.put("/api/memory", body)
    assert (response.status_code, response.json()["code"]) == (400, "profile_too_long")
    assert "600" in response.json()["error"]
    assert get_profile(api)["formatted"] == "User: Ada"


def test_analyze_is_synchronous_and_stores_no_message(api, model):
    queue_profile_changes(model, build_profile_change("brief answers", "preference", "kort", key="response style"))
    body = build_analyze_body("I prefer brief answers", chatId="chat-123", locale="nl", modelId="claude-sonnet")
    response = assert_ok(api.post("/api/memory/analyze", body))

    assert (response["updated"], response["data"]["preferences"]) == (True, {"response_style": "kort"})
    assert response["data"]["last_analysis_at"]
    [request] = filter_requests(model, "ProfileChanges")
    assert ('"nl"' in request.text, "sonnet" in request.model) == (True, True)
    assert assert_ok(api.get("/api/memory/history"))["data"][0]["trigger_id"] == "chat-123"
    assert not Message.objects.exists()
    assert (
        assert_ok(api.post("/api/memory/analyze", build_analyze_body("What is two and two?", modelId="claude-haiku")))[
            "updated"
        ]
        is False
    )
    assert "haiku" in model.requests[-1].model


def test_analyze_reports_model_and_validation_errors(api, model):
    model.queue_failure("overloaded")
    assert api.post("/api/memory/analyze", build_analyze_body("I sail")).status_code == 502
    for invalid_body in [
        {},
        {"messages": []},
        {"messages": [{"role": "user"}]},
        build_analyze_body(*["x"] * 201),
        build_analyze_body("x", locale="<b>"),
    ]:
        assert api.post("/api/memory/analyze", invalid_body).status_code == 400


def test_only_owner_can_restore_state(api, stranger):
    first = assert_ok(api.put("/api/memory", {"user_name": "Ada", "interests": ["moss"]}))["data"]["formatted"]
    [row, _] = assert_ok(api.get("/api/memory/history"))["data"]
    assert_ok(api.put("/api/memory", {"user_name": "Bo", "interests": ["ferns"]}))

    url = f"/api/memory/history/{row['id']}/restore"
    assert (
        create_api_client(stranger).post(url).status_code,
        get_profile(create_api_client(stranger))["formatted"],
    ) == (404, "")
    assert assert_ok(api.post(url))["data"]["formatted"] == first


def test_admin_history_shows_diffs_and_is_read_only(api, staff):
    assert_ok(api.put("/api/memory", {"user_role": "junior <i>architect"}))
    assert_ok(api.put("/api/memory", {"user_role": "senior <i>architect"}))
    admin, row = create_page_client(staff), assert_ok(api.get("/api/memory/history"))["data"][0]

    assert (
        "<del>junior</del> <ins>senior</ins> &lt;i&gt;" in admin.get("/admin/profile/change/?trigger__exact=api").text
    )
    assert "senior" not in admin.get("/admin/profile/change/?trigger__exact=chat").text
    assert admin.post(f"/admin/profile/change/{row['id']}/change/", {"summary": "x"}).status_code == 403


def test_items_with_same_prefix_get_distinct_keys(api):
    values = ["I like answers that are short", "I like answers that are in Dutch"]
    for value in [*values, values[1]]:
        assert_ok(api.post("/api/memory/items", {"kind": "preference", "value": value}))
    assert list(get_profile(api)["preferences"].values()) == values


@pytest.mark.parametrize(
    "body",
    [
        {"context": [{"key": "project", "value": "A bridge"}, {"key": "project", "value": "A tower"}]},
        {"preferences": {"Style": "brief", "style": "wordy"}},
    ],
)
def test_put_rejects_duplicate_key(api, body):
    response = api.put("/api/memory", body)
    assert (response.status_code, get_profile(api)["formatted"]) == (400, "")
    assert response.json()["code"] == "duplicate_profile_item"


def test_analyze_accepts_null_fields(api, model):
    queue_profile_changes(model, build_profile_change("I sail", "interest", "sailing"))
    messages = [{"id": None, "role": "user", "content": "I sail"}, {"role": "assistant", "content": None}]
    assert assert_ok(api.post("/api/memory/analyze", {"messages": messages}))["data"]["interests"] == ["sailing"]


def test_page_renders_context_with_maximum_expiry(api, user):
    assert_ok(api.patch("/api/account", {"time_zone": "Asia/Tokyo"}))
    assert_ok(
        api.put("/api/memory", {"context": [{"key": "home", "value": "Kyoto", "expires_at": "9999-12-31T23:59:59Z"}]})
    )
    assert "Kyoto" in create_page_client(user).get("/memory/profile").text


def test_edit_regenerates_generated_key(api):
    for fields in [{"value": "I like short answers"}, {"key": "drink", "value": "tea"}]:
        item = assert_ok(api.post("/api/memory/items", {"kind": "preference", **fields}))["data"]
        assert_ok(api.patch(f"/api/memory/items/{item['id']}", {"value": "long ones"}))
    assert get_profile(api)["preferences"] == {"long_ones": "long ones", "drink": "long ones"}


def test_starter_model_uses_patterns_and_warns_about_locale(api, starter):
    texts = ["I work as a baker.", "I live in Graz.", "I live in Linz now."]
    messages = [{"id": text, "role": "user", "parts": [{"type": "text", "text": text}]} for text in texts]
    response = assert_ok(api.post("/api/memory/analyze", {"messages": messages, "locale": "nl"}))
    assert response["data"]["formatted"] == 'Role: baker\n\nIn their own words:\n- "I live in Linz now."'
    assert "locale" in response["warning"]
