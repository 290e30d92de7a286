"""Every route of the product, and the ids of a populated account that fill their parameters."""

import re

from django.urls import get_resolver

from characters.models import LoreEntry, Persona, Preset
from conversations.imports.models import Import
from memoryproject.accounts.models import Token
from stories.codex.models import CodexDetail, CodexEntry
from stories.continuity.models import ContinuityFlag
from stories.models import CastMember
from usermemory.diary.models import Entry
from usermemory.facts.models import Fact
from usermemory.profile.models import Change, Item
from usermemory.recall.models import Document, Passage
from usermemory.summary.models import SummaryPart
from usermemory.timeline.entries import load_entries
from usermemory.timeline.models import Digest
from usermemory.tools.models import ForgetProposal

PARAMETER_PATTERN = re.compile(r"\(\?P<(\w+)>.*?\)|<(?:\w+:)?(\w+)>")
PUBLIC_ROUTES = {"healthz", "sign-in", "sign-up", "setup/{key}", "password/{uidb64}/{token}", "api/schema", "api/docs"}
STAFF_ROUTE_PREFIXES = ("settings/models", "api/connections", "api/listed-models", "api/roles")


def iterate_routes(patterns=None, prefix=""):
    """Yield each route as a template, such as "chats/{pk}/send". Skips the admin, which has its own test."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if getattr(pattern, "namespace", None) == "admin":
            continue
        template = PARAMETER_PATTERN.sub(lambda match: f"{{{match[1] or match[2]}}}", str(pattern.pattern))
        route = prefix + template.strip("^$").replace("\\", "")
        yield from (iterate_routes(pattern.url_patterns, route) if hasattr(pattern, "url_patterns") else [route])


def collect_ids(account):
    """Return the account's object ids, keyed by the path segment that precedes each id in a route."""

    def get_first(model, **filters):
        return model.objects.for_user(account.user).filter(**filters).order_by("pk").first()

    reply, entry, character = account.diary_reply, get_first(LoreEntry), account.character.pk
    [memory] = [item for item in account.character_chat.list_memories(reply) if item["source"] == "memories"]
    return {
        **dict.fromkeys(["chats", "conversations"], account.character_chat.id),
        **dict.fromkeys(["characters", "members", "reply"], character),
        "messages": reply["id"],
        "{source}": memory["ref"],
        "memories": get_first(Entry).key,
        "diary": get_first(Entry).pk,
        "lorebooks": entry.book_id,
        "entries": entry.pk,
        "presets": get_first(Preset).pk,
        "personas": get_first(Persona).pk,
        "imports": get_first(Import).pk,
        "documents": get_first(Document).pk,
        "passages": get_first(Passage, page__isnull=False).pk,
        "facts": get_first(Fact).pk,
        **dict.fromkeys(["profile", "items"], get_first(Item).pk),
        "history": get_first(Change).pk,
        "summary-parts": get_first(SummaryPart).pk,
        "digests": load_entries(Digest.objects.for_user(account.user).exclude(text=""))[0].ref,
        "stories": account.story.pk,
        "cast": get_first(CastMember).pk,
        "codex": get_first(CodexEntry).pk,
        "details": get_first(CodexDetail).pk,
        "flags": get_first(ContinuityFlag).pk,
        "autosaves": account.story.autosaves.get().pk,
        "proposals": get_first(ForgetProposal).pk,
        "projects": account.project.pk,
        "tokens": get_first(Token).pk,
    }


def list_id_parameters(route):
    """Return (parameter name, preceding path segment) for each id parameter in `route`."""
    matches = re.findall(r"(?=(?:^|/)([^/]+)/\{(\w+)\})", route)
    return [(name, segment) for segment, name in matches if name not in ("number", "button", "source")]


def build_url(route, ids, first_ids=None):
    """Fill `route` with `ids`, taking the first id from `first_ids` if given.

    On a KeyError, add the new segment to `collect_ids`.
    """
    kind = "json" if "card." in route else "md"
    values = {"number": 1, "button": "regenerate", "source": "memories", "kind": kind}
    for index, (name, segment) in enumerate(list_id_parameters(route)):
        values[name] = (first_ids if first_ids and index == 0 else ids)[segment]
    return "/" + route.format(**values)


def list_user_routes():
    return [
        route for route in iterate_routes() if route not in PUBLIC_ROUTES and not route.startswith(STAFF_ROUTE_PREFIXES)
    ]
