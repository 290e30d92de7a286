"""Each general kind of error body has a `code`."""

from django.test import Client

from tests.support.users import create_api_client


def assert_error(response, status, code):
    body = response.json()
    assert (response.status_code, body["success"], body["code"]) == (status, False, code)
    assert body["error"]


def test_each_general_error_has_a_code(user):
    api, anonymous = create_api_client(user), Client()
    csrf_client = Client(enforce_csrf_checks=True, headers={"HX-Request": "true"})
    csrf_client.force_login(user)

    assert_error(api.post("/api/conversations", {"memory": "sometimes"}), 400, "validation_failed")
    assert_error(api.post("/api/conversations", "{", content_type="application/json"), 400, "invalid_json")
    assert_error(anonymous.get("/api/conversations", headers={"Host": "not a host"}), 400, "bad_request")
    assert_error(anonymous.get("/api/conversations"), 401, "not_authenticated")
    assert_error(anonymous.get("/memory/profile", headers={"HX-Request": "true"}), 401, "not_authenticated")
    assert_error(anonymous.get("/api/tokens", headers={"Authorization": "Bearer x"}), 401, "authentication_failed")
    assert_error(api.post("/api/connections", {}), 403, "permission_denied")
    assert_error(csrf_client.post("/memory/documents"), 403, "csrf_failed")
    assert_error(api.get("/api/conversations/0"), 404, "not_found")
    assert_error(api.get("/api/nothing"), 404, "route_not_found")
    assert_error(api.put("/api/conversations"), 405, "method_not_allowed")
    assert_error(api.post("/api/conversations", "x", content_type="text/plain"), 415, "unsupported_media_type")
