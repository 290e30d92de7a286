"""Script and markup from every source are displayed as text in a real browser, whether loaded or streamed."""

import re

from playwright.sync_api import expect

from characters.tests.samples import build_card
from conversations.imports.tests.samples import build_tavern_line, build_tavern_log, to_bytes
from stories.tests import mock_responses
from tests.support.server import wait_until
from tests.support.site import call_api, send_message

# Closes an attribute, an SVG title and a text area. It has no slash, so it is also a valid file name.
MARKUP = "'\"><img data-injected src=x onerror=alert(1)>"
LONG_MARKUP = f"</textarea></title></script>{MARKUP}<script data-injected>alert(2)</script> [a](javascript:alert(3))"
# Also detects elements that exist only briefly while a reply streams. It runs outside the page's CSP.
OBSERVER_SCRIPT = """new MutationObserver(() => {
    if (document.querySelector('[data-injected], [href^="javascript:"]')) window.injected(location.pathname);
}).observe(document, {subtree: true, childList: true})"""
LIST_LINKS_SCRIPT = "links => links.filter(a => a.origin === location.origin && !a.download).map(a => a.pathname)"


def upload_file(page, url, name, content):
    page.goto(url)
    page.locator("[type=file]").first.set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    expect(page.locator("main")).to_contain_text("data-injected")


def build_ledger_notes(request):
    character_notes = mock_responses.build_character_notes(
        MARKUP,
        mock_responses.build_shift("Ines", detail=LONG_MARKUP, unresolved=LONG_MARKUP),
        emotional_state=LONG_MARKUP,
    )
    return mock_responses.build_notes(
        summary=LONG_MARKUP,
        new_cast=[{"name": name, "aliases": [], "description": LONG_MARKUP} for name in (MARKUP, "Ines")],
        characters=[character_notes, mock_responses.build_character_notes("Ines", mock_responses.build_shift(MARKUP))],
        new_callbacks=[{"moment": LONG_MARKUP, "context": LONG_MARKUP}],
        new_secrets=[{"secret": LONG_MARKUP, "known_by": [MARKUP]}],
    )


def crawl_pages(page, site):
    """Visit one page of each linked route, and return the routes that display the markup as text."""
    pending_paths, results = ["/"], {}
    while pending_paths:
        path = pending_paths.pop(0)
        route = re.sub(r"\d+", "N", path)
        if route not in results and not re.search(r"^/(api|static|settings)|export|card\.|\.\w+$", path):
            page.goto(site.url + path)
            results[route] = "data-injected" in page.locator("body").text_content()
            pending_paths += page.eval_on_selector_all("a[href]", LIST_LINKS_SCRIPT)
    return {route for route, has_markup in results.items() if has_markup}


def test_markup_is_escaped_on_every_linked_page(site, visitor):
    page, injections = visitor, []
    page.expose_function("injected", injections.append)
    page.add_init_script(OBSERVER_SCRIPT)
    book = {
        "name": MARKUP,
        "entries": [{"keys": [MARKUP], "comment": MARKUP, "content": LONG_MARKUP, "constant": True}],
    }
    texts = dict.fromkeys(["description", "first_mes", "creator_notes"], LONG_MARKUP)
    card_data = build_card(name=MARKUP, creator=MARKUP, tags=[MARKUP], character_book=book, **texts)
    upload_file(page, f"{site.url}/characters", f"{MARKUP}.json", b"broken")
    upload_file(page, f"{site.url}/characters", f"{MARKUP}.json", to_bytes(card_data))
    upload_file(page, f"{site.url}/memory/documents", f"{MARKUP}.txt", LONG_MARKUP.encode())
    upload_file(
        page,
        f"{site.url}/imports",
        f"{MARKUP}.jsonl",
        build_tavern_log(build_tavern_line("You", LONG_MARKUP), character=MARKUP) + b"\nbroken",
    )

    mock_responses.script_story_responses(site.model)
    site.model.queue_output("LedgerNotes", build_ledger_notes)
    upload_file(
        page,
        f"{site.url}/stories",
        f"{MARKUP}.txt",
        f"# {MARKUP}\n\n## 1. {MARKUP}\n\nInes met {LONG_MARKUP}.".encode(),
    )
    page.get_by_role("button", name="Build the ledger").click()
    story = call_api(page, "GET", "/api/stories")["results"][0]["id"]
    wait_until(lambda: page.request.get(f"{site.url}/api/stories/{story}/chapters/1/ledger").ok)

    site.model.default = f"Look: {LONG_MARKUP} and more"
    call_api(page, "POST", "/api/personas", {"name": MARKUP, "description": LONG_MARKUP, "is_default": True})
    call_api(page, "POST", "/api/memory/facts", {"content": LONG_MARKUP})
    character = call_api(page, "GET", "/api/characters")["results"][-1]["id"]
    chat = call_api(page, "POST", "/api/conversations", {"title": MARKUP, "characters": [character]})["id"]
    page.goto(f"{site.url}/chats/{chat}")
    expect(send_message(page, LONG_MARKUP)).to_contain_text(f"Look: </textarea></title></script>{MARKUP}")

    page.goto(f"{site.url}/stories/{story}/ledger")
    expect(page.locator("main")).to_contain_text("<script data-injected>alert(2)</script>")
    routes_with_markup = crawl_pages(page, site)

    assert injections == []
    assert routes_with_markup >= {
        "/chats/N",
        "/characters/N",
        "/lorebooks/N",
        "/imports/N",
        "/stories/N/ledger",
        "/memory/facts",
    }
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<b data-injected></b>')")
    wait_until(lambda: page.evaluate("1") and injections)
