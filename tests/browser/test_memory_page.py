from playwright.sync_api import expect

from tests.support.server import wait_until
from tests.support.site import call_api, send_message
from usermemory.recall.tests.files import build_pdf, build_scanned_pdf


def test_forget_button_removes_search_result(site, visitor):
    call_api(
        visitor, "POST", "/api/conversations", {"messages": [{"role": "user", "content": "My cat is called Biscuit"}]}
    )
    wait_until(lambda: call_api(visitor, "GET", "/api/memory/search?q=cat")["data"])
    visitor.goto(f"{site.url}/memory")

    visitor.get_by_label("Search your memory").fill("cats")
    visitor.keyboard.press("Enter")
    visitor.get_by_role("button", name="Forget", exact=True).click()
    visitor.get_by_role("dialog").get_by_role("button", name="Forget").click()

    expect(visitor.get_by_text("Forgotten.")).to_be_visible()
    assert call_api(visitor, "GET", "/api/memory/search?q=cat")["data"] == []


def test_reply_cites_page_of_uploaded_document(site, visitor):
    visitor.goto(f"{site.url}/memory/documents")
    for name, data in [
        ("Scan.pdf", build_scanned_pdf()),
        ("Manual.pdf", build_pdf("Welcome.", "Descale the kettle with vinegar.")),
    ]:
        visitor.locator("#file").set_input_files({"name": name, "mimeType": "application/pdf", "buffer": data})
        expect(visitor.locator("#toasts")).to_contain_text("is a scan" if name == "Scan.pdf" else "Added")
    wait_until(lambda: call_api(visitor, "GET", "/api/documents/search?q=kettle")["data"])

    visitor.goto(site.url)
    reply = send_message(visitor, "How do I descale the kettle?")
    reply.get_by_text("Remembered").click()
    reply.get_by_role("link", name="Manual.pdf, page 2").click()

    expect(visitor.locator(".card")).to_have_text("Descale the kettle with vinegar.")
