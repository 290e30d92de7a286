import json

from playwright.sync_api import expect

from tests.support.site import call_api, send_message

CARD = {
    "spec": "chara_card_v2",
    "data": {"name": "Keeper", "first_mes": "Who knocks?", "alternate_greetings": ["Come in, {{char}} is home."]},
}


def import_and_open_character(page, site, file):
    page.goto(f"{site.url}/characters")
    page.locator("[data-drop] [type=file]").set_input_files(file)
    page.locator("#report").get_by_role("link", name="Keeper").click()


def test_diary_entry_is_written_edited_exported_recalled_and_deleted(site, visitor, tmp_path):
    (tmp_path / "keeper.json").write_text(json.dumps(CARD))
    import_and_open_character(visitor, site, tmp_path / "keeper.json")
    visitor.get_by_role("link", name="Memories").click()
    expect(visitor.get_by_text("No memories yet")).to_be_visible()

    visitor.get_by_role("button", name="Start chat").click()
    visitor.get_by_label("Next version").click()
    expect(visitor.locator(".prose")).to_have_text("Come in, Keeper is home.")
    send_message(visitor, "I found a brass key.")

    site.model.queue_reply("They brought a key.", prompt_contains="private diary")
    with site.model.pause_response(prompt_contains="private diary"):
        visitor.get_by_text("Add memory").click()
        visitor.get_by_role("button", name="Small").click()
        expect(visitor.get_by_text("Keeper is writing")).to_be_visible()
    visitor.get_by_role("link", name="a diary entry").click()
    entry = visitor.locator(".diary > li")
    expect(entry).to_contain_text("Today Small")

    entry.get_by_text("They brought a key.").click()
    entry.get_by_role("textbox").fill("Never mind.")
    visitor.keyboard.press("Escape")
    expect(entry.get_by_role("textbox")).to_have_count(0)
    entry.get_by_text("They brought a key.").click()
    entry.get_by_role("textbox").fill("They brought a brass key.")
    visitor.keyboard.press("Control+Enter")
    expect(entry.locator(".diary-text")).to_have_text("They brought a brass key.")

    visitor.goto(visitor.url.removesuffix("/memories"))
    with visitor.expect_download() as download:
        visitor.get_by_role("button", name="Export with memories").click()
    download.value.save_as(tmp_path / "keeper.png")
    import_and_open_character(visitor, site, tmp_path / "keeper.png")
    copy_url = visitor.url

    visitor.get_by_role("button", name="Start chat").click()
    reply = send_message(visitor, "Do you remember me?")
    reply.locator(".remembered > summary").click()
    expect(reply.locator(".remembered")).to_contain_text("They brought a brass key.")

    visitor.goto(f"{copy_url}/memories")
    entry.get_by_role("button", name="Delete").click()
    expect(visitor.get_by_role("dialog")).to_contain_text("They brought a brass key.")
    visitor.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(visitor.get_by_text("No memories yet")).to_be_visible()


def test_group_members_reply_when_named_and_write_separate_entries(site, visitor):
    character_ids = [call_api(visitor, "POST", "/api/characters", {"name": name})["id"] for name in ["Keeper", "Pilot"]]
    visitor.goto(
        f"{site.url}/chats/{call_api(visitor, 'POST', '/api/conversations', {'characters': character_ids})['id']}"
    )

    send_message(visitor, "Pilot first, then Keeper.")
    visitor.get_by_role("button", name="Pilot", exact=True).click()
    expect(visitor.locator(".assistant.complete > header strong")).to_have_text(["Pilot", "Keeper", "Pilot"])

    site.model.queue_failure("overloaded", prompt_contains="Pilot opens")
    visitor.get_by_text("Add memory").click()
    visitor.get_by_role("button", name="Medium").click()

    expect(visitor.locator("#diary-progress")).to_contain_text("Keeper wrote a diary entry")
    expect(visitor.locator("#diary-progress")).to_contain_text("No entry from Pilot")
