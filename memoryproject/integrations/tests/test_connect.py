import re

import openai
import pytest

from memoryproject.accounts.models import Token
from memoryproject.integrations.connect.clients import GUIDES
from tests.support.chat import build_history
from tests.support.client import AccountClient
from tests.support.learning import get_last_prompt
from tests.support.server import ROOT, wait_until

from .conftest import create_sdk


def test_page_makes_a_scoped_token_and_shows_it_once(pages, user):
    mira = user.characters.create(name="Mira")
    for guide in GUIDES:
        page = pages.post("/settings/connect", {"client": guide.slug, "character": mira.pk}).text

        [secret] = set(re.findall(r"mp_[\w-]{43}", page))
        token = Token.objects.get(digest=Token.hash_secret(secret))
        assert (token.name, token.scopes, token.character) == (guide.name, guide.scopes, mira)
        assert "all" not in token.scopes and re.search("http://testserver/(v1|mcp)", page)

    assert create_sdk(secret).models.list().data
    page = pages.get("/settings/connect").text
    assert secret not in page and all(guide.name in page for guide in GUIDES)


def test_page_rejects_another_accounts_character(pages, stranger):
    body = {"client": "sillytavern", "character": stranger.characters.create(name="Mira").pk}

    assert "valid choice" in pages.post("/settings/connect", body).text
    assert not Token.objects.exists()


@pytest.fixture(scope="module")
def secret(_site):
    return _site.issue_token("developer")


def test_documented_example_recalls_across_chats(live, secret, monkeypatch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    monkeypatch.setenv("TOKEN", secret)

    exec(example.replace("http://127.0.0.1:8000", live.url), {})

    assert len([line for line in example.splitlines() if line]) == 5
    assert re.search("(?s)What is my dog called.*Biscuit", get_last_prompt(live.model))


def test_disconnect_stops_the_model_and_keeps_the_partial_reply(live, secret):
    sdk = openai.OpenAI(base_url=f"{live.url}/v1", api_key=secret)
    with live.model.pause_response(after_words=2, prompt_contains="Tell me a tale.") as pause:
        with sdk.chat.completions.create(
            model="memoryproject", messages=build_history("Tell me a tale."), stream=True
        ) as stream:
            next(chunk for chunk in stream if chunk.choices[0].delta.content)
        pause.wait_for_disconnect()

    with AccountClient(live.url, secret) as client:
        path = f"/api/conversations/{stream.response.headers['X-Memory-Conversation']}/messages"
        wait_until(lambda: client.call("GET", path)["results"][-1]["status"] == "stopped")
        assert client.call("GET", path)["results"][-1]["content"].startswith("This")
