"""Authorization of every route and method, for anonymous users and other accounts, with real ids in path and body."""

import re
from collections import defaultdict
from itertools import product

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import resolve, reverse

from memoryproject.accounts import registry
from memoryproject.accounts.models import Session, User
from memoryproject.llm.models import Connection

from .support.account import PopulatedAccount
from .support.chat import parse_events
from .support.mcp import McpClient
from .support.routes import (
    PUBLIC_ROUTES,
    STAFF_ROUTE_PREFIXES,
    build_url,
    collect_ids,
    iterate_routes,
    list_id_parameters,
    list_user_routes,
)
from .support.users import create_api_client, create_page_client

MARKER = "quokka"
METHODS = ["get", "post", "put", "patch", "delete"]

# Routes without an id in the path, which act on the signed-in user. Those that end a session or account are last.
ROUTES_WITHOUT_IDS = """
    projects projects/new api/projects api/memory/context
    chats chats/new chats/send chats/sent api/conversations imports api/imports
    characters characters/new characters/example characters/tokens lorebooks lorebooks/new presets presets/new
    personas personas/new api/characters api/characters/example api/characters/memories/batch api/lorebooks
    api/presets api/personas stories stories/new stories/import api/stories api/stories/dashboard
    memory/timeline api/memory/timeline
    memory/losses api/memory/proposals mcp
    memory memory/status memory/clear memory/documents memory/facts memory/profile memory/profile/clear memory/history
    memory/controls memory/controls/pause memory/controls/resume memory/controls/retry memory/controls/learn
    memory/controls/learn/stop memory/controls/forget api/documents api/documents/search
    api/memory api/memory/search api/memory/stats api/memory/clear api/memory/facts api/memory/items api/memory/history
    api/memory/analyze api/memory/learn api/memory/work api/memory/work/retry api/memory/everything
    api/memory/facts/search api/models api/usage api/usage/calls api/tokens api/account/export api/account
    settings/connect v1/models v1/chat/completions
    settings settings/password settings/tokens settings/usage settings/data settings/data/export sign-out
""".split()  # noqa: SIM905


def build_request_bodies(ids):
    id_fields = {"character": "characters", "conversation": "chats", "message": "messages", "story": "stories"}
    id_fields |= {"preset": "presets", "persona": "personas", "entry": "diary", "project": "projects"}
    id_list_fields = {"characters": "characters", "conversations": "chats", "lorebooks": "lorebooks"}
    id_list_fields |= {"linked_lorebooks": "lorebooks"}
    texts = dict.fromkeys(["content", "title", "name", "premise", "text", "value", "note"], "Mine now")
    other_fields = {"version": 0, "size": "small", "muted": True, "memory": "on", "note_depth": 1}
    id_bodies = [{name: ids[key]} for name, key in id_fields.items()] + [
        {name: [ids[key]]} for name, key in id_list_fields.items()
    ]
    return texts | other_fields, id_bodies


def send_request(client, method, url, body):
    json_options = {"content_type": "application/json"} if url.startswith("/api/") and method != "get" else {}
    response = getattr(client, method)(url, body, **json_options)
    if response.streaming and response.is_async:
        return response.status_code, str(parse_events(response)).encode()
    return response.status_code, response.getvalue()


def snapshot_rows(user):
    tables = [table for table in registry.get_tables().values() if table.label != "accounts.session"]
    return {table.label: list(table.get_rows(user).order_by("pk").values()) for table in tables}


def find_foreign_keys_to(user, victim):
    """Return the foreign key fields through which rows of `user` refer to rows of `victim`."""
    tables = {table.model: table for table in registry.get_tables().values()}
    return [
        field
        for table in tables.values()
        for field in table.model._meta.concrete_fields
        if field.related_model and (target := tables.get(field.related_model))
        if table.get_rows(user).filter(**{f"{field.name}__in": target.get_rows(victim)}).exists()
    ]


@pytest.fixture
def victim(user, worker, model, settings):
    settings.RECALL_EMBEDDER, settings.MAX_REPLIES_A_MINUTE = "", 10_000
    return PopulatedAccount(user, worker, model, MARKER)


def test_every_route_is_classified_and_fixture_ids_resolve(victim):
    ids, owner = collect_ids(victim), create_page_client(victim.user)

    assert {route for route in list_user_routes() if not list_id_parameters(route)} == {"", *ROUTES_WITHOUT_IDS}
    assert all(owner.get(build_url(route, ids)).status_code < 500 for route in list_user_routes())
    shortest_routes = {
        list_id_parameters(route)[-1][1]: route
        for route in sorted(list_user_routes(), key=len)[::-1]
        if list_id_parameters(route)
    }
    assert [route for route in shortest_routes.values() if owner.get(build_url(route, ids)).status_code == 404] == []


def test_anonymous_requests_require_sign_in(victim):
    ids, before = collect_ids(victim) | {"connections": 1, "listed-models": 1, "models": 1}, snapshot_rows(victim.user)

    for route in set(iterate_routes()) - PUBLIC_ROUTES:
        for method in METHODS:
            response = getattr(Client(), method)(build_url(route, ids))
            assert response.status_code == 401 or response.get("Location", "").startswith("/sign-in?"), (method, route)

    assert snapshot_rows(victim.user) == before


def test_other_accounts_ids_in_path_return_404(victim, stranger, worker, model):
    own_ids, ids = collect_ids(PopulatedAccount(stranger, worker, model, "wombat")), collect_ids(victim)
    client, before, body = create_page_client(stranger), snapshot_rows(victim.user), build_request_bodies(own_ids)[0]

    for route in filter(list_id_parameters, list_user_routes()):
        # For nested routes, also try the victim's child id under the stranger's own parent id.
        for first_ids in [None, own_ids][: len(list_id_parameters(route))]:
            url = build_url(route, ids, first_ids)
            responses = [send_request(client, method, url, body) for method in METHODS]
            assert {status for status, _ in responses} <= {400, 404, 405}, (url, responses)
            assert 404 in dict(responses) and MARKER not in str(responses), (url, responses)

    assert snapshot_rows(victim.user) == before


def test_other_accounts_ids_in_body_or_query_have_no_effect(victim, stranger, worker, model):
    own_ids = collect_ids(PopulatedAccount(stranger, worker, model, "wombat"))
    base_body, id_bodies = build_request_bodies(collect_ids(victim))
    client, before = create_page_client(stranger), snapshot_rows(victim.user)
    model.requests.clear()
    destructive_pattern = re.compile("delete|undo|forget|clear|sign-out|revoke|export")
    all_ids_body = {name: value for id_body in id_bodies for name, value in id_body.items()}

    for route in [route for route in list_user_routes() if not destructive_pattern.search(route)]:
        url = build_url(route, own_ids)
        responses = [send_request(client, "get", url, all_ids_body)]
        for method in ["post", "put", "patch"]:
            responses.append(send_request(client, method, url, base_body | all_ids_body))
            if responses[-1][0] in (
                400,
                404,
            ):  # Send each id separately, so that one rejection cannot mask another's acceptance.
                responses += [send_request(client, method, url, base_body | id_body) for id_body in id_bodies]
        assert MARKER not in str(responses).lower(), url

    assert not any(MARKER in request.text for request in model.requests)
    assert find_foreign_keys_to(stranger, victim.user) == []
    assert snapshot_rows(victim.user) == before


def list_permitted_routes(client):
    """Return "METHOD route" for each API route that does not reject the token of `client`. No id in a path exists."""
    ids, permitted_routes = defaultdict(lambda: 10**15), set()
    api_routes = [route for route in set(iterate_routes()) - PUBLIC_ROUTES if route.startswith(("api/", "v1/", "mcp"))]
    for route in api_routes:
        url = build_url(route, ids)
        view = resolve(url).func
        for method in [name for name in METHODS if name in getattr(view, "actions", dir(view.cls))]:
            if getattr(client, method)(url).status_code != 403:
                permitted_routes.add(f"{method.upper()} {route}")
    return permitted_routes


def test_restricted_tokens_reach_only_their_routes(staff, settings):
    settings.RECALL_EMBEDDER = ""
    reading, writing, chatting = (
        list_permitted_routes(create_api_client(staff, scopes=[scope]))
        for scope in ["memory:read", "memory:write", "chat"]
    )
    bound = list_permitted_routes(create_api_client(staff, character=staff.characters.create(name="Mira")))

    assert "GET api/memory/search" in reading - writing - chatting
    assert "POST api/memory/facts" in writing - reading - chatting
    assert "POST api/conversations/{pk}/messages" in chatting - reading - writing
    assert {"GET v1/models", "POST v1/chat/completions"} <= (chatting & bound) - reading - writing
    assert {route for route in reading if not re.match("GET |.* mcp", route)} <= {"POST api/memory/context"}
    assert [route for route in bound if " api/" in route] == []
    privileged = re.compile("account|token|connection|listed-models|roles|import|export|card|clear|everything|stories")
    assert list(filter(privileged.search, reading | writing | chatting)) == []


def test_mcp_tools_reach_no_other_account(victim, stranger):
    ids, before = collect_ids(victim), snapshot_rows(victim.user)
    calls = [
        ("search_memory", {"query": "parrot"}),
        ("list_conversations", {}),
        ("read_conversation", {"conversation_id": victim.chat.id, "message_id": victim.message["id"]}),
        ("list_facts", {"include_superseded": True}),
        ("read_document", {"document_id": ids["documents"]}),
        ("forget_memory", {"query": victim.message_marker}),
        ("save_memory", {"content": "Mine now"}),
    ]
    client = McpClient(stranger)
    assert sorted(name for name, _ in calls) == sorted(client.list_tool_names())

    assert [name for name, arguments in calls if MARKER in client.call_tool(name, **arguments)[0]] == []

    assert snapshot_rows(victim.user) == before
    owner = McpClient(victim.user)
    assert all(MARKER in owner.call_tool(name, **arguments)[0] for name, arguments in calls[:4])


def test_completions_reach_no_other_account(victim, stranger, model):
    messages = [{"role": "user", "content": "What is my parrot called?"}]
    body, before = {"model": "memoryproject", "messages": messages}, snapshot_rows(victim.user)
    client = create_api_client(stranger)
    statuses = [
        client.post("/v1/chat/completions", body, headers=headers).status_code
        for headers in [
            {},
            {"X-Conversation-Id": str(victim.chat.id)},
            {"X-Memory-Character": victim.character.name.upper()},
            {"X-Memory-Project": str(victim.project.pk)},
        ]
    ]

    assert statuses == [200, 200, 200, 404]
    assert not any(MARKER in request.text for request in model.requests[-3:])
    assert find_foreign_keys_to(stranger, victim.user) == []
    assert snapshot_rows(victim.user) == before
    create_api_client(victim.user).post("/v1/chat/completions", body)
    assert MARKER in model.requests[-1].text


def test_model_settings_and_admin_require_staff(user, staff):
    connection = Connection.objects.create(name=MARKER, kind="ollama", url="http://127.0.0.1:9/v1")
    listed = connection.models.create(name=MARKER, context_tokens=4096).pk
    ids, client = {"connections": connection.pk, "listed-models": listed, "models": listed}, create_page_client(user)

    for url in [build_url(route, ids) for route in iterate_routes() if route.startswith(STAFF_ROUTE_PREFIXES)]:
        assert {send_request(client, method, url, {})[0] for method in METHODS} <= {403, 405}, url
    for route in set(iterate_routes(admin.site.get_urls(), "/admin/")) - {"/admin/login/"}:
        url = re.sub(r"\{\w+\}", str(user.pk), route.replace("{app_label}", "accounts"))
        for visitor, method in product([Client(), client], METHODS):
            response = getattr(visitor, method)(url)
            assert response.get("Location", "").startswith(("/admin/login/", "/sign-in?")) or "logout" in url, (
                method,
                url,
            )


def test_admin_lists_and_searches_every_table_except_index(victim, staff):
    client = create_page_client(staff)
    missing = [
        table.label
        for table in registry.get_tables().values()
        if not (table.model._meta.auto_created or table.model in admin.site._registry)
    ]
    opaque_labels = ("recall.", "axes.accessattemptexpiration", "core.formsubmission")
    assert [label for label in missing if not label.startswith(opaque_labels)] == []

    for model in admin.site._registry:
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for query in ["owner", "1", "no such thing", "9" * 30]:
            assert client.get(url, {"q": query}).status_code == 200, (url, query)
        for row in client.get(url).context["cl"].result_list[:1]:
            # The admin log retains `str(row)` after the row is deleted.
            assert MARKER not in str(row) and (model is User or "owner" not in str(row))
            change_page = client.get(f"{url}{admin.utils.quote(row.pk)}/change/")
            assert change_page.status_code == (302 if model is Session else 200), url
    assert client.session.session_key not in client.get("/admin/accounts/session/").text


def test_markup_in_any_field_is_escaped_on_every_page(staff, worker, model, settings):
    settings.RECALL_EMBEDDER, markup = "", "'><quokka x='"
    ids, client = collect_ids(PopulatedAccount(staff, worker, model, markup)), create_page_client(staff)
    urls = [build_url(route, ids) for route in list_user_routes() if not route.startswith("api/")]
    urls += [reverse(f"admin:{m._meta.app_label}_{m._meta.model_name}_changelist") for m in admin.site._registry]

    responses = {url: client.get(url) for url in urls}

    pages = {
        url: response.text for url, response in responses.items() if response["Content-Type"].startswith("text/html")
    }
    assert sum("&lt;quokka" in page for page in pages.values()) > 40
    assert [url for url, page in pages.items() if "<quokka" in page] == []
