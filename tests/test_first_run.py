"""End-to-end recall on a new server, with a real worker, the real 135M model and Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.client import AccountClient
from tests.support.server import Server, wait_until
from tests.support.site import call_api, send_message, sign_up

FACT = "My cat is called Miso and she is afraid of the vacuum cleaner."
QUESTION = "What is my cat called?"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"CHAT_REPLY_TOKENS": 40, "MEMORY_DEADLINE_SECONDS": 60}
    with Server(tmp_path_factory.mktemp("first-run") / "data", settings) as server:
        server.wait_for_model()
        yield server


def test_api_reply_recalls_message_from_earlier_chat(server):
    with AccountClient(server.url, server.issue_token("program")) as client:
        client.timeout = 120
        chat_id = client.call("POST", "/api/conversations", json={})["id"]
        source = client.call("POST", f"/api/conversations/{chat_id}/messages", json={"content": FACT})["message"]
        client.wait_until_indexed()
        reply = client.send_in_new_chat(QUESTION)
        memories = client.call("GET", f"/api/messages/{reply['id']}/memories")["results"]

    assert reply["status"] == "complete" and reply["content"]
    assert f"/messages/{source['id']}" in [item["url"] for item in memories]
    assert "Miso" not in server.read_logs()


def test_new_user_opens_and_forgets_recalled_source(server, page):
    sign_up(page, server.link)
    expect(page.get_by_text("You are talking to the starter model")).to_be_visible()
    send_message(page, FACT)
    first_chat_url = page.url
    wait_until(lambda: call_api(page, "GET", "/api/memory/stats")["data"]["pending"] == 0, 300, server.read_logs)

    page.get_by_role("link", name="New chat").click()
    reply = send_message(page, QUESTION)
    reply.get_by_text("Remembered").click()
    source = reply.locator(".remembered li", has_text=FACT).filter(has_text="You, in").first
    source.get_by_role("link").click()

    expect(page.locator(".message.linked")).to_contain_text(FACT)
    assert page.url.startswith(f"{first_chat_url}?")

    page.go_back()
    if not reply.locator(".remembered[open]").count():
        reply.get_by_text("Remembered").first.click()
    source.get_by_role("button", name="Forget").click()
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()

    expect(reply.get_by_text("No longer remembered").first).to_be_visible()
    page.goto(first_chat_url)
    expect(page.locator(".message.user")).to_contain_text("not remembered")
