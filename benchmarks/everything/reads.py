"""Time every page, API read and admin list."""

import re

from django.apps import apps
from django.contrib import admin
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from tests.support.routes import build_url, list_user_routes

from .accounts import WORDS
from .timed_client import TimedClient

SEARCH_ROUTES = ["chats", "api/conversations", "characters", "memory", "memory/facts", "api/memory/search"]
SEARCH_ROUTES += ["api/memory/facts/search", "api/documents/search"]
# "mill" is in a quarter of the messages.
RARE_SEARCH_TERMS = {"one in twenty": WORDS[100], "one in a thousand": WORDS[6000], "no match": "xylophone"}
EXPORT_ROUTES = ["api/account/export", "settings/data/export"]


def time_reads(client: TimedClient, name_pattern: str) -> dict[str, int]:
    """Time the matching URLs and return each one's query count, measured by serving it again in this process."""
    local_client, query_counts = Client(headers={"Authorization": client.headers["Authorization"]}), {}
    local_client.cookies.load(dict(client.cookies))
    for name, url in _build_urls(client.name, client.ids).items():
        if re.search(name_pattern, name) and client.get(url).status_code == 200:
            client.time_repeatedly(f"GET {name}", lambda url=url: client.get(url).raise_for_status())
            with CaptureQueriesContext(connection) as captured_queries:
                local_client.get(url)
            query_counts[name] = len(captured_queries)
    connection.close()
    connection.close_pool()
    return query_counts


def _build_urls(name: str, ids: dict[str, int]) -> dict[str, str]:
    urls = {f"/{route}": build_url(route, ids) for route in list_user_routes() if route not in EXPORT_ROUTES}
    urls |= {f"/{route}?q=": f"/{route}?q=mill" for route in SEARCH_ROUTES}
    for route in ["/settings/models", "/api/connections", "/api/listed-models", "/api/roles", "/api/docs", "/admin/"]:
        urls[route] = route
    for route in ["stories/{pk}/search", "api/stories/{pk}/search"]:
        urls[f"/{route}?q="] = f"{build_url(route, ids)}?q=the"
    for kind in ["docx", "epub"]:
        urls[f"/api/stories/{{pk}}/export.{kind}"] = f"/api/stories/{ids['stories']}/export.{kind}"
    for route in ["/chats", "/api/conversations"]:
        urls |= {f"{route}?q= ({name})": f"{route}?q={word}" for name, word in RARE_SEARCH_TERMS.items()}
    for model in filter(admin.site.is_registered, apps.get_models()):
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        urls |= {url: url, f"{url}?q=": f"{url}?q={name}"}
    return urls
