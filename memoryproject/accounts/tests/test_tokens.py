import io

import pytest
from django.core.management import CommandError, call_command
from rest_framework.test import APIClient

from memoryproject.accounts.models import Token
from tests.support.users import create_api_client, create_page_client


def get_account(secret):
    return APIClient().get("/api/account", headers={"Authorization": f"Bearer {secret}"})


def test_token_authenticates_until_revoked(pages):
    secret = pages.post("/settings/tokens", {"name": "Laptop"}).context["secret"]
    assert get_account(secret).json()["username"] == "owner"

    pages.post(f"/settings/tokens/{Token.objects.get().pk}/revoke")

    response = get_account(secret)
    assert response.status_code == 401
    assert response.json()["success"] is False
    assert response.json()["code"] == "authentication_failed"


def test_token_secret_is_not_stored_or_listed(api, pages):
    secret = api.post("/api/tokens", {"name": "Laptop"}).json()["token"]

    assert get_account(secret).status_code == 200
    assert secret not in str(list(Token.objects.values())) + api.get("/api/tokens").text
    assert secret not in pages.get("/settings/tokens").text


def test_token_of_inactive_account_is_rejected(user, api):
    user.is_active = False
    user.save()

    assert api.get("/api/account").status_code == 401


def test_cannot_revoke_token_of_another_account(api, stranger):
    token_id = Token.objects.get().pk

    assert create_api_client(stranger).delete(f"/api/tokens/{token_id}").status_code == 404
    assert create_page_client(stranger).post(f"/settings/tokens/{token_id}/revoke").status_code == 404
    assert api.get("/api/account").status_code == 200


def test_issue_token_prints_secret_as_last_word(db):
    with pytest.raises(CommandError, match="--create"):
        call_command("issue_token", "script")

    call_command("issue_token", "--create", "script", stdout=(output := io.StringIO()))

    assert get_account(output.getvalue().split()[-1]).json()["username"] == "script"


def test_token_scopes_default_to_all_and_reject_unknown_names(api):
    assert api.post("/api/tokens", {"name": "Laptop"}).json()["scopes"] == ["all"]
    assert api.post("/api/tokens", {"name": "App", "scopes": ["chat", "chat"]}).json()["scopes"] == ["chat"]
    for scopes in [[], ["admin"], "chat", None]:
        assert "scopes" in api.post("/api/tokens", {"name": "App", "scopes": scopes}).json()["fields"]


def test_deleting_bound_character_revokes_token(api, stranger):
    character_id = api.post("/api/characters", {"name": "Mira"}).json()["id"]
    body = {"name": "App", "character": character_id}
    assert create_api_client(stranger).post("/api/tokens", body).status_code == 404
    secret = api.post("/api/tokens", body).json()["token"]
    assert get_account(secret).json()["code"] == "outside_binding"

    api.delete(f"/api/characters/{character_id}")

    assert get_account(secret).status_code == 401
