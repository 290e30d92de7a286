"""Drafts, double clicks and second tabs, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support.account import build_png_with_comment
from tests.support.server import wait_until
from tests.support.site import call_api, send_message, sign_up

PICTURE = {"name": "mara.png", "mimeType": "image/png", "buffer": build_png_with_comment("")}
COUNT_STORED_ITEMS = """async () => {
    const awaitRequest = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await awaitRequest(indexedDB.open("drafts"));
    return [localStorage.length, await awaitRequest(database.transaction("files").objectStore("files").count())];
}"""


def wait_for_stored_counts(page, text_count, file_count):
    wait_until(lambda: page.evaluate(COUNT_STORED_ITEMS) == [text_count, file_count], 20)


def start_character_draft(page, site):
    page.goto(f"{site.url}/characters/new")
    page.get_by_label("Description", exact=True).fill("A sailor.")
    page.get_by_label("Picture", exact=True).set_input_files(PICTURE)
    wait_for_stored_counts(page, 1, 1)


def test_text_and_file_survive_until_the_form_is_applied(site, visitor):
    visitor.on("dialog", lambda dialog: dialog.accept())
    start_character_draft(visitor, site)

    visitor.reload()
    expect(visitor.get_by_label("Description", exact=True)).to_have_value("A sailor.")
    expect(visitor.get_by_label("Picture", exact=True)).to_have_value(re.compile("mara.png"))
    visitor.get_by_role("button", name="Save").click()
    expect(visitor.get_by_text("This field is required.")).to_be_visible()
    expect(visitor.get_by_label("Picture", exact=True)).to_have_value(re.compile("mara.png"))
    visitor.get_by_label("Name", exact=True).fill("Mara")
    visitor.get_by_role("button", name="Save").dblclick()

    expect(visitor.get_by_role("heading", name="Mara")).to_be_visible()
    wait_for_stored_counts(visitor, 0, 0)
    assert len(call_api(visitor, "GET", "/api/characters")["results"]) == 1
    visitor.goto(f"{visitor.url}/edit")
    expect(visitor.get_by_label("Remove picture")).to_be_visible()


def test_message_editor_survives_a_reload_and_refuses_a_stale_save(site, visitor):
    send_message(visitor, "Original")
    message = visitor.locator(".message.user")
    message.hover()
    message.get_by_label("Edit").click()
    visitor.get_by_label("Text of the message").fill("From this tab")
    message_url = message.get_attribute("data-url")
    call_api(visitor, "PATCH", f"/api{message_url}", {"content": "From another tab"})

    visitor.reload()
    expect(visitor.get_by_label("Text of the message")).to_have_value("From this tab")
    message.get_by_role("button", name="Save", exact=True).dblclick()
    expect(visitor.locator(".toast")).to_contain_text("changed elsewhere")
    assert call_api(visitor, "GET", f"/api{message_url}")["content"] == "From another tab"
    visitor.locator(".toast").click()
    message.get_by_role("button", name="Save", exact=True).click()

    expect(message.locator(".prose")).to_have_text("From this tab")
    wait_for_stored_counts(visitor, 0, 0)


def test_sent_message_does_not_return_as_a_draft_after_a_lost_response(site, visitor):
    def drop_response(route):
        route.fetch()
        route.abort()

    send_message(visitor, "First")
    visitor.route("**/send", drop_response)
    composer = visitor.get_by_label("Message", exact=True)
    composer.fill("Second")
    composer.press("Enter")
    expect(visitor.locator(".toast")).to_contain_text("does not answer")

    visitor.reload()

    expect(visitor.locator(".message.user .prose")).to_have_text(["First", "Second"])
    expect(composer).to_have_value("")


def test_drafts_go_on_sign_out_erasure_and_change_of_account(site, visitor):
    visitor.on("dialog", lambda dialog: dialog.accept())
    start_character_draft(visitor, site)
    visitor.get_by_role("button", name="Sign out").click()
    visitor.get_by_label("Username").wait_for()
    wait_for_stored_counts(visitor, 0, 0)

    sign_up(visitor, f"{site.url}/sign-up")
    start_character_draft(visitor, site)
    visitor.context.clear_cookies()
    sign_up(visitor, f"{site.url}/sign-up")
    wait_for_stored_counts(visitor, 0, 0)

    start_character_draft(visitor, site)
    visitor.goto(f"{site.url}/settings/data")
    visitor.locator("[name=confirm]").fill(visitor.locator("#sign-out span").first.inner_text())
    visitor.get_by_role("button", name="Erase my account").click()
    visitor.get_by_role("dialog").get_by_role("button", name="Erase my account").click()
    visitor.locator("#receipt").wait_for()
    wait_for_stored_counts(visitor, 0, 0)
