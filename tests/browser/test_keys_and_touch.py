from playwright.sync_api import expect

from tests.support.chat import build_history
from tests.support.site import call_api

REPLY_PROMPT_TEXT = "helpful assistant"


def open_chat(site, page, *texts, **fields):
    chat = call_api(page, "POST", "/api/conversations", {"messages": build_history(*texts), **fields})
    page.goto(f"{site.url}/chats/{chat['id']}")
    return page.locator(".message").last


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def swipe_horizontally(page, element, delta_x):
    box, devtools = element.bounding_box(), page.context.new_cdp_session(page)
    for kind, x in [("touchStart", 200), ("touchMove", 200 + delta_x), ("touchEnd", None)]:
        points = [{"x": x, "y": box["y"] + box["height"] / 2}] if x else []
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_keyboard_regenerates_edits_and_forgets_message(site, visitor):
    page, reply = visitor, open_chat(site, visitor, "Hello", "First")
    site.model.queue_reply("Second", "Third", prompt_contains=REPLY_PROMPT_TEXT)

    press_keys(page, "ArrowRight")
    expect(page.locator("#spoken")).to_have_text("Second")
    page.locator("#composer:not(.waiting)").wait_for()
    press_keys(page, "ArrowUp")
    expect(page.get_by_label("Text of the message")).to_be_focused()
    press_keys(page, "!", "Tab", "Tab", "Enter")
    expect(page.locator(".complete .prose")).to_have_text(["Hello!", "Third"])
    expect(page.locator(".message.user")).to_be_focused()

    reply.get_by_label("Previous version").press("Enter")
    expect(reply).to_contain_text("2 / 3")
    expect(reply.get_by_label("Previous version")).to_be_focused()

    menu_button = reply.get_by_title("More")
    menu_button.press("Enter")
    press_keys(page, "ArrowDown")
    expect(reply.get_by_role("button", name="Continue")).to_be_focused()
    press_keys(page, "Escape")
    expect(reply.get_by_role("button", name="Continue")).to_be_hidden()
    press_keys(page, "Enter", *["ArrowUp"] * 4, "Enter", "Tab", "Enter")
    expect(reply).to_contain_text("not remembered")
    expect(menu_button).to_be_focused()


def test_touch_swipe_changes_version_of_last_reply_only(site, visitor, browser):
    phone_options = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with browser.new_context(storage_state=visitor.context.storage_state(), **phone_options) as context:
        page = context.new_page()
        page.goto(site.url)
        reply = open_chat(site, page, "Hello", "Older", "Go on", "First")
        site.model.queue_reply("Second", prompt_contains=REPLY_PROMPT_TEXT)
        expect(page.get_by_label("Message", exact=True)).not_to_be_focused()

        swipe_horizontally(page, page.get_by_text("Older"), -120)
        swipe_horizontally(page, reply.locator(".prose"), -120)
        expect(reply).to_contain_text("2 / 2")
        swipe_horizontally(page, reply.locator(".prose"), 120)

        expect(reply).to_contain_text("1 / 2")
        expect(page.locator(".prose")).to_have_text(["Hello", "Older", "Go on", "First"])


def test_search_result_opens_early_message_in_long_chat(site, visitor):
    open_chat(site, visitor, *(f"Line {n}." for n in range(200)))

    visitor.get_by_title("Search this chat").click()
    visitor.get_by_label("Words to find").fill("line 42.")
    press_keys(visitor, "Enter")
    visitor.get_by_role("link", name="Line 42.").click()

    expect(visitor.locator(".linked")).to_contain_text("Line 42.")
    expect(visitor.locator(".linked")).to_be_in_viewport()


def test_chat_stays_scrolled_to_bottom_while_formulas_render(site, visitor):
    reply = open_chat(site, visitor, "Fractions?", "$$\\frac{\\frac{1}{2}}{\\frac{3}{4}}$$\n\n" * 30)

    expect(reply.locator("math")).to_have_count(30)
    visitor.wait_for_function("() => document.scrollingElement.scrollHeight - scrollY - innerHeight < 5")


def test_quoted_speech_is_highlighted_across_emphasis(site, visitor):
    character_id = call_api(visitor, "POST", "/api/characters", {"name": "Keeper"})["id"]
    open_chat(site, visitor, "Hi", '*Nods.* "Come **in**," he says. “Quickly.”', characters=[character_id])

    highlighted_texts = visitor.evaluate("""[...CSS.highlights.get("speech")].map((staticRange) => {
        const range = new Range();
        range.setStart(staticRange.startContainer, staticRange.startOffset);
        range.setEnd(staticRange.endContainer, staticRange.endOffset);
        return String(range);
    })""")

    assert highlighted_texts == ['"Come in,"', "“Quickly.”"]
