"""Chromium fixtures for browser tests."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

NO_BROWSER_MESSAGE = (
    "No Chromium: install your system's `launch_chromium`, or run `.venv/bin/playwright install chromium`."
)

expect.set_options(timeout=20_000)


@contextmanager
def launch_chromium():
    """Yield a browser.

    Playwright runs an event loop in this thread, so Django rejects queries until the block exits.
    """
    with sync_playwright() as playwright:
        executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
        if not executable_path and not Path(playwright.chromium.executable_path).exists():
            pytest.skip(NO_BROWSER_MESSAGE)
        browser = playwright.chromium.launch(executable_path=executable_path)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page in a new browser context. A JavaScript error or a CSP violation fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    context.close()
    assert errors == []
