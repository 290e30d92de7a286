import re

from playwright.sync_api import expect

from tests.support.learning import build_fact, build_profile_change, queue_facts, queue_profile_changes
from tests.support.server import wait_until
from tests.support.site import call_api, send_message


def confirm_dialog(page):
    page.locator("#confirm .danger").click()


def test_fact_is_extracted_edited_recalled_and_forgotten(site, visitor):
    page = visitor
    queue_facts(
        site.model,
        build_fact("adopted a greyhound", "The user has a greyhound", tags=["pets"]),
        prompt_contains="greyhound",
    )
    send_message(page, "Last spring I adopted a greyhound.")
    wait_until(lambda: call_api(page, "GET", "/api/memory/facts")["data"])

    page.goto(f"{site.url}/memory/facts")
    page.get_by_role("link", name="pets").click()
    page.get_by_role("button", name="Edit").click()
    page.locator(".list").get_by_label("Fact").fill("The user has a greyhound, Biscuit")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Pin").click()
    expect(page.locator(".list")).to_contain_text(re.compile("Biscuit.*pinned", re.DOTALL))
    page.get_by_role("link", name="in the chat").click()
    expect(page.locator(".message.user")).to_contain_text("Last spring")

    page.goto(site.url)
    reply = send_message(page, "Good evening")
    reply.locator(".remembered > summary").click()
    expect(reply).to_contain_text("Biscuit")
    send_message(page, "Forget that I have a greyhound")
    forget_prompt = page.locator(".message.user .notice")
    forget_prompt.locator("li", has_text="Biscuit").first.get_by_role("button", name="Forget").click()
    expect(forget_prompt).to_contain_text("Forgotten.")
    assert call_api(page, "GET", "/api/memory/facts")["data"] == []


def test_profile_item_is_edited_restored_and_erased(site, visitor):
    page = visitor
    queue_profile_changes(site.model, build_profile_change("a baker", "role", "village baker"))
    call_api(page, "POST", "/api/memory/analyze", {"messages": [{"role": "user", "content": "I am a baker"}]})

    page.goto(f"{site.url}/memory/profile")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Text").fill("retired baker")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="History").click()
    expect(page.locator("del")).to_have_text("village")
    page.get_by_role("button", name="Restore this state").click()
    expect(page.locator(".list")).to_contain_text("Role: village baker")

    page.get_by_role("link", name="Controls").click()
    page.get_by_role("button", name="Forget everything about me").click()
    confirm_dialog(page)
    expect(page.locator(".toast")).to_contain_text("Everything is forgotten")
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator(".list")).to_contain_text("Erased the profile")
    expect(page.locator("main")).not_to_contain_text("baker")


def test_failed_extraction_is_listed_and_retried(site, visitor):
    page = visitor
    site.model.queue_failure("overloaded", schema_name="Facts", prompt_contains="bees")
    send_message(page, "I keep bees on the roof.")
    wait_until(lambda: call_api(page, "GET", "/api/memory/work")["data"]["problems"])

    queue_facts(site.model, build_fact("I keep bees"), prompt_contains="bees")
    page.goto(f"{site.url}/memory")
    page.get_by_role("link", name="See why, and retry").click()
    page.get_by_role("button", name="Retry now").click()
    expect(page.get_by_text("Nothing is waiting.")).to_be_visible()
    page.get_by_role("link", name="Facts").click()
    expect(page.locator(".list")).to_contain_text("I keep bees")
