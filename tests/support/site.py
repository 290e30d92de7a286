"""One real `serve` for all the browser tests of a run, with a real worker, and the stand-in as its model."""

import uuid

import pytest

from .server import Server
from .standin import StandIn
from .users import PASSWORD


@pytest.fixture(scope="session")
def _site(tmp_path_factory):
    environment = {"SIGNUP_OPEN": "true", "MODEL_RETRIES": "0", "MEMORY_DEADLINE_SECONDS": "60"}
    with StandIn() as model, Server(tmp_path_factory.mktemp("site") / "data", model.env | environment) as server:
        server.model = model
        yield server


@pytest.fixture
def live(_site):
    """The shared server. Script its model responses through `live.model`."""
    yield _site
    _site.model.reset()


@pytest.fixture
def site(browser, live):
    """The shared server, skipped before it starts if no browser is installed."""
    return live


def sign_up(page, link):
    page.goto(link)
    page.get_by_label("Username").fill(f"visitor-{uuid.uuid4().hex[:8]}")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Make account").click()
    page.get_by_label("Message", exact=True).wait_for()
    # The message box is in the document before its scripts have run.
    page.wait_for_load_state()


def call_api(page, method, path, data=None):
    """Call the API as the user that `page` is signed in as, and return the JSON body."""
    [token] = [cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "memoryproject_csrf"]
    origin = "/".join(page.url.split("/")[:3])
    response = page.request.fetch(origin + path, method=method, data=data, headers={"X-CSRFToken": token})
    assert response.ok, response.text()
    return response.json() if response.body() else None


def send_message(page, text):
    """Send `text` from the chat page, wait until all replies have finished, and return the last message's locator."""
    message_count = page.locator(".message.user").count()
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_role("button", name="Send").click()
    page.locator(".message.user").nth(message_count).wait_for()
    page.locator("#composer:not(.waiting)").wait_for(timeout=120_000)
    return page.locator(".message").last


@pytest.fixture
def visitor(site, page):
    """The chat page, signed in to a new account."""
    sign_up(page, f"{site.url}/sign-up")
    return page
