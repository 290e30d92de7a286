import re

from playwright.sync_api import expect

from tests.support.chat import build_history
from tests.support.site import call_api, send_message

# Only a reply's prompt contains this text. The shared worker may still be sending an earlier test's requests.
REPLY_PROMPT_TEXT = "helpful assistant"


def type_and_send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def click_menu_item(message, item):
    message.get_by_title("More").click()
    message.get_by_role("button", name=item, exact=True).click()


def test_stop_keeps_partial_reply_and_continue_extends_it(site, visitor):
    site.model.queue_reply("**One** two three four")
    reply = visitor.locator(".message.assistant")

    with site.model.pause_response(after_words=2, prompt_contains=REPLY_PROMPT_TEXT) as pause:
        type_and_send(visitor, "Count")
        expect(reply.locator(".prose")).to_have_text("One two")
        visitor.locator("#stop").click()
        pause.wait_for_disconnect()

    expect(reply.get_by_role("button", name="Retry")).to_be_visible()
    visitor.reload()
    expect(reply.locator(".prose strong")).to_have_text("One")

    site.model.queue_reply("and the rest.")
    reply.locator(".ending").get_by_role("button", name="Continue").click()
    expect(reply.locator(".prose")).to_have_text("One two and the rest.")


def test_closing_tab_keeps_message_and_partial_reply(site, visitor):
    site.model.queue_reply("One two three four")
    with site.model.pause_response(after_words=2, prompt_contains=REPLY_PROMPT_TEXT) as pause:
        type_and_send(visitor, "Count")
        expect(visitor.locator(".assistant .prose")).to_have_text("One two")
        url, context = visitor.url, visitor.context
        visitor.close()
        pause.wait_for_disconnect()

    new_page = context.new_page()
    new_page.goto(url)

    expect(new_page.locator(".prose")).to_have_text(["Count", "One two"])
    expect(new_page.get_by_role("button", name="Retry")).to_be_visible()


def test_model_error_shows_retry_button(site, visitor):
    site.model.queue_failure("overloaded", prompt_contains=REPLY_PROMPT_TEXT)
    reply = send_message(visitor, "Hello")
    expect(reply.locator(".error")).to_contain_text("overloaded")

    site.model.queue_reply("Back again.")
    reply.get_by_role("button", name="Retry").click()

    expect(visitor.locator(".prose")).to_have_text(["Hello", "Back again."])


def test_double_click_sends_one_message(site, visitor):
    site.model.queue_reply("Heard once.")
    visitor.get_by_label("Message", exact=True).fill("Hello")

    visitor.get_by_role("button", name="Send").dblclick()

    expect(visitor.locator(".complete .prose")).to_have_text(["Hello", "Heard once."])
    assert len(call_api(visitor, "GET", "/api/conversations")["results"]) == 1


def test_unsent_draft_persists_after_reload(site, visitor):
    visitor.get_by_label("Message", exact=True).fill("Half a thought")

    visitor.reload()

    expect(visitor.get_by_label("Message", exact=True)).to_have_value("Half a thought")


def test_message_controls_regenerate_edit_hide_fork_and_delete(site, visitor):
    site.model.queue_reply("First", "Second")
    site.model.queue_output("Title", {"title": "A joke"}, prompt_contains="joke")
    reply, question = send_message(visitor, "Tell me a short joke"), visitor.locator(".message.user")
    expect(visitor.locator("#recent a")).to_have_text("A joke")

    reply.get_by_label("Regenerate").click()
    expect(reply).to_contain_text("2 / 2")
    reply.get_by_label("Previous version").click()
    expect(reply.locator(".prose")).to_have_text("First")

    question.get_by_label("Edit").click()
    question.get_by_role("textbox").fill("Tell me\na riddle")
    visitor.keyboard.press("Control+Enter")
    expect(question.locator(".prose")).to_have_text("Tell me a riddle")

    click_menu_item(reply, "Hide from the model")
    expect(reply.locator(".tag")).to_have_text("hidden")

    original_url = visitor.url
    click_menu_item(question, "Fork from here")
    expect(visitor).not_to_have_url(original_url)
    expect(visitor.get_by_role("button", name="Get a reply")).to_be_visible()

    click_menu_item(question, "Delete")
    question.get_by_role("button", name="Delete").click()
    expect(visitor.locator(".message")).to_have_count(0)


def test_chat_menu_renames_and_deletes_chat(site, visitor):
    send_message(visitor, "Hello")

    visitor.get_by_title("Chat menu").click()
    visitor.get_by_role("button", name="Rename").click()
    visitor.get_by_label("Title").fill("Greetings")
    visitor.keyboard.press("Enter")
    expect(visitor.locator("#recent a")).to_have_text("Greetings")

    visitor.get_by_title("Chat menu").click()
    visitor.get_by_role("link", name="Delete chat").click()
    visitor.get_by_role("button", name="Delete chat").click()
    expect(visitor.get_by_text("No chats yet")).to_be_visible()


def test_memory_checkbox_state_persists_per_chat(site, visitor):
    field = visitor.get_by_label("Include memory")
    field.uncheck()
    expect(visitor.get_by_role("tooltip")).to_be_visible()
    expect(send_message(visitor, "Off the record")).to_contain_text("not remembered")

    visitor.reload()
    expect(field).not_to_be_checked()
    with visitor.expect_response(re.compile("/memory$")):
        field.check()
    visitor.reload()
    expect(field).to_be_checked()


def test_scrolling_up_loads_earlier_messages(site, visitor):
    chat = call_api(
        visitor, "POST", "/api/conversations", {"messages": build_history(*(f"Line {n}" for n in range(100)))}
    )
    visitor.goto(f"{site.url}/chats/{chat['id']}")
    expect(visitor.get_by_text("Line 99", exact=True)).to_be_in_viewport()
    expect(visitor.locator(".message")).to_have_count(30)

    visitor.evaluate("scrollTo(0, 0)")

    expect(visitor.locator(".message")).to_have_count(60)
    expect(visitor.get_by_text("Line 70", exact=True)).to_be_in_viewport()


def test_markup_in_reply_is_escaped_and_fetches_nothing(site, visitor):
    site.model.queue_reply(
        f'<img src=x onerror="alert(1)"> ![secret]({site.url}/healthz?leak) <script>alert(1)</script>'
    )
    requested_urls = []
    visitor.on("request", lambda request: requested_urls.append(request.url))

    reply = send_message(visitor, "Hello")

    expect(reply.locator(".prose")).to_contain_text("<script>alert(1)</script>")
    expect(reply.locator("img")).to_have_count(0)
    assert not [url for url in requested_urls if "leak" in url]


def test_code_is_highlighted_in_streamed_and_stored_reply(site, visitor):
    site.model.queue_reply("```python\nimport os\nimport re\n```", prompt_contains=REPLY_PROMPT_TEXT)
    keywords = visitor.locator(".assistant .code-keyword")

    type_and_send(visitor, "Some code")
    expect(keywords).to_have_text(["import", "import"])
    expect(visitor.get_by_role("button", name="Copy code")).to_have_attribute("data-copy", "import os\nimport re\n")

    visitor.reload()
    expect(keywords).to_have_text(["import", "import"])
    expect(visitor.get_by_role("button", name="Copy code")).to_have_attribute("data-copy", "import os\nimport re\n")


def test_delete_version_keeps_other_version(site, visitor):
    site.model.queue_reply("First", "Second", prompt_contains=REPLY_PROMPT_TEXT)
    reply = send_message(visitor, "Hello")
    reply.get_by_role("button", name="Regenerate").click()
    expect(reply).to_contain_text("2 / 2")

    click_menu_item(reply, "Delete this version")
    reply.locator("form").get_by_role("button", name="Delete").click()

    expect(reply.locator(".prose")).to_have_text("First")
    expect(reply.get_by_text("Delete this version")).to_have_count(0)


def test_impersonate_appends_to_draft_without_sending(site, visitor):
    send_message(visitor, "Hello")
    field = visitor.get_by_label("Message", exact=True)
    field.fill("Count")
    site.model.queue_reply("one two three four", prompt_contains="change sides")

    with site.model.pause_response(after_words=2, prompt_contains="change sides") as pause:
        visitor.get_by_role("button", name="Write for me").press("Enter")
        expect(field).to_have_value(re.compile("^Count one two ?$"))
        visitor.keyboard.type("!")
        visitor.keyboard.press("Escape")
        pause.wait_for_disconnect()

    visitor.reload()
    expect(field).to_have_value(re.compile("^Count one two ?!$"))
    expect(visitor.locator(".message")).to_have_count(2)


def test_highlighting_preserves_focus(site, visitor):
    chat = call_api(
        visitor, "POST", "/api/conversations", {"messages": build_history("```python\nimport os\n```", "Line\n" * 200)}
    )
    first_message = visitor.locator(".message").first

    for control in [first_message.locator("pre"), first_message.get_by_role("button", name="Copy code")]:
        visitor.goto(f"{site.url}/chats/{chat['id']}")
        control.focus()

        expect(first_message.locator(".code-keyword")).to_have_text("import")
        expect(control).to_be_focused(timeout=2000)


def test_highlighting_keeps_displayed_version_after_swipe_in_other_tab(site, visitor):
    chat = call_api(visitor, "POST", "/api/conversations", {"messages": build_history("```python\nimport os\n```")})
    visitor.goto(f"{site.url}/chats/{chat['id']}")
    message = visitor.locator(".message")
    url = "/api" + message.get_attribute("data-url")
    call_api(visitor, "PATCH", url, {"content": "```python\nimport re\n```"})
    visitor.reload()
    expect(message.locator(".code-keyword")).to_have_text("import")
    call_api(visitor, "PATCH", url, {"version": 0})  # Simulate a swipe in another tab.

    with visitor.expect_request_finished(lambda request: "typeset" in request.url):
        click_menu_item(message, "Delete this version")
    visitor.wait_for_timeout(200)

    expect(message.locator("code")).to_have_text("import re", timeout=2000)
