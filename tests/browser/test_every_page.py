"""Each page is accessible in light and dark, fits a phone, and logs no error."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.test.testcases import LiveServerThread
from django.urls import reverse

from memoryproject.llm.models import Connection
from tests.support.account import PopulatedAccount
from tests.support.browser import launch_chromium
from tests.support.routes import build_url, collect_ids, iterate_routes
from tests.support.users import create_page_client

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
# Minor rules are skipped because they take most of the time. In dark mode only the visual rules can differ.
FIND_VIOLATIONS_SCRIPT = """async ([excludedSelectors, dark]) => {
    // Wait one frame for the colour scheme change, then cancel any colour transitions.
    await new Promise(requestAnimationFrame);
    document.getAnimations().forEach((animation) => animation.cancel());
    const enabledRules = axe._audit.rules.filter((rule) => rule.enabled && !rule.tags.includes("experimental"));
    const seriousRules = enabledRules.filter((rule) => ["serious", "critical"].includes(rule.impact));
    const visualRuleIds = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"];
    const runOnly = dark ? visualRuleIds : seriousRules.map((rule) => rule.id);
    const settings = { runOnly, preload: false, selectors: false, resultTypes: ["violations"] };
    const { violations } = await axe.run({ exclude: excludedSelectors }, settings);
    const messages = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`));
    return document.documentElement.scrollWidth > innerWidth ? [...messages, "wider than the screen"] : messages;
}"""
# Elements that are identical on every page, or repeated hundreds of times by Swagger UI.
REPEATED_SELECTORS = [
    "#sidebar",
    "#nav-sidebar",
    ".opblock-tag-section ~ *",
    "span:has(> .opblock-tag-section) ~ *",
    ".models",
]


@pytest.fixture
def served(db):
    """The URL of an in-process server that uses the test's database."""
    server = LiveServerThread("127.0.0.1", lambda application: application)
    server.start()
    server.is_ready.wait()
    yield f"http://127.0.0.1:{server.port}"
    server.terminate()


def filter_full_pages(client, paths):
    responses = {path: client.get(path) for path in paths}
    successful_responses = {
        path: response for path, response in responses.items() if response.status_code == 200 and not response.streaming
    }
    return [path for path, response in successful_responses.items() if b"<html" in response.content]


def find_violations(page, url, excluded_selectors):
    page.goto(url)
    if url.endswith("/api/docs"):
        page.locator(".opblock-summary-control").nth(1).click()
        page.locator(".responses-table").wait_for()
    # Resizing is slow, so each page starts with the previous page's final viewport and colour scheme.
    is_dark = page.viewport_size == PHONE
    violations = page.evaluate(FIND_VIOLATIONS_SCRIPT, [excluded_selectors, is_dark])
    page.set_viewport_size(LAPTOP if is_dark else PHONE)
    page.emulate_media(color_scheme="light" if is_dark else "dark")
    return violations + page.evaluate(FIND_VIOLATIONS_SCRIPT, [excluded_selectors, not is_dark])


def assert_pages_accessible(served, client, paths):
    violations = []
    with launch_chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        page.add_init_script(AXE_SCRIPT)
        page.context.add_cookies(
            [{"name": name, "value": cookie.value, "url": served} for name, cookie in client.cookies.items()]
        )
        page.on("pageerror", lambda error: violations.append(f"{page.url}: {error}"))
        page.on("console", lambda line: line.type == "error" and violations.append(f"{page.url}: {line.text}"))
        for path in paths:
            excluded_selectors = [] if path in ("/", "/admin/auth/group/") else REPEATED_SELECTORS
            violations += [
                f"{path}: {violation}" for violation in find_violations(page, served + path, excluded_selectors)
            ]
    assert not violations, "\n".join(violations)


def test_signed_in_pages_are_accessible(served, staff, worker, model, settings):
    settings.RECALL_EMBEDDER = ""
    account, client = PopulatedAccount(staff, worker, model, "quokka"), create_page_client(staff)
    connection = Connection.objects.create(name="Local", kind="ollama", url=model.env["ANTHROPIC_BASE_URL"])
    listed_model = connection.models.create(name="small", context_tokens=8192)
    ids = collect_ids(account) | {"connections": connection.pk, "models": listed_model.pk}
    page_routes = [route for route in iterate_routes() if not route.startswith(("api/", "setup/", "password/"))]
    paths = filter_full_pages(client, [build_url(route, ids) for route in page_routes])
    assert {"/", f"/chats/{account.character_chat.id}", f"/stories/{account.story.pk}", "/settings/models"} <= set(
        paths
    )

    admin_view_names = ["index", "stuck_work", "auth_group_changelist", "accounts_user_add", "accounts_user_changelist"]
    admin_paths = [reverse(f"admin:{name}") for name in admin_view_names]
    admin_paths += [reverse(f"admin:accounts_user_{name}", args=[staff.pk]) for name in ["change", "delete"]]
    admin_paths += [reverse("admin:conversations_conversation_change", args=[account.chat.id])]

    assert_pages_accessible(served, client, [*paths, *admin_paths, "/api/docs"])


def test_anonymous_pages_are_accessible(served, user, client, settings):
    settings.SIGNUP_OPEN = True

    assert_pages_accessible(served, client, ["/sign-in", "/sign-up"])
