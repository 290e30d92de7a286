from playwright.sync_api import expect

from conversations.imports.tests.samples import build_chatgpt_chat, build_zip
from tests.support.server import wait_until
from tests.support.site import call_api, send_message, sign_up

MARKUP = "<img src=x onerror=alert(1)>"


def upload_import(page, name, content):
    page.get_by_role("link", name="Import", exact=True).first.click()
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "application/zip", "buffer": content})
    expect(page.get_by_text("Done. Your chats can be read now")).to_be_visible()


def test_import_export_erase_restore_and_undo(site, visitor):
    page = visitor
    conversation = build_chatgpt_chat("a", "For the kitchen we decided on oak worktops.", "Oak it is.")
    upload_import(
        page, "export.zip", build_zip({"conversations.json": [conversation, {"title": MARKUP, "mapping": 1}]})
    )
    expect(page.get_by_text(f"conversations.json, conversation 2 (“{MARKUP}”)")).to_be_visible()
    wait_until(lambda: call_api(page, "GET", "/api/memory/stats")["data"]["pending"] == 0)

    page.get_by_role("link", name="New chat").click()
    send_message(page, "What did I decide about the kitchen?")
    assert any("oak worktops" in request.text for request in site.model.requests)

    page.goto(f"{site.url}/settings/data")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download everything").click()
    export = download.value.path().read_bytes()
    page.get_by_label("To confirm, type your user name").fill(call_api(page, "GET", "/api/account")["username"])
    page.get_by_role("button", name="Erase my account").click()
    page.get_by_role("dialog").get_by_role("button", name="Erase my account").click()
    expect(page.get_by_role("heading", name="Your account is erased")).to_be_visible()

    sign_up(page, f"{site.url}/sign-up")
    upload_import(page, "account.zip", export)
    assert len(call_api(page, "GET", "/api/conversations")["results"]) == 2

    page.get_by_role("button", name="Undo this import").click()
    page.get_by_role("dialog").get_by_role("button", name="Undo this import").click()
    expect(page.get_by_text("The import is undone.")).to_be_visible()
    assert call_api(page, "GET", "/api/conversations")["results"] == []
