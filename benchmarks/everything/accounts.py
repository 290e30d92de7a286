"""Create the benchmark's accounts. Import this module after `django.setup()`."""

import random
from itertools import accumulate
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from characters.models import Character
from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.models import Version
from memoryproject.accounts.models import User
from memoryproject.celery import app
from memoryproject.embedded.stores import run_stores
from stories.tests import mock_responses
from tests.support.account import PopulatedAccount
from tests.support.chat import assert_ok
from tests.support.routes import collect_ids
from tests.support.standin import StandIn
from tests.support.users import create_page_client
from tests.support.worker import Worker
from usermemory.facts.index import index_facts
from usermemory.facts.models import Fact

rng = random.Random(0)
WORDS = ["mill", *("".join(rng.choices("etaoinshrdlu", k=rng.randint(3, 9))) for _ in range(20_000))]
# Zipf's distribution, as in natural text.
WEIGHTS = list(accumulate(1 / (rank + 20) for rank in range(len(WORDS))))

MILLION_ROWS_SQL = """
    WITH message AS (
        INSERT INTO conversations_message
            (owner_id, conversation_id, position, role, current_id, witnesses, hidden, forgotten, send_key, created_at)
        SELECT %(owner)s, %(chat)s, n, 'user', nextval('conversations_version_id_seq'), '{0}', false, true, '', now()
        FROM generate_series(1, 1000000) n RETURNING id, current_id
    ), version AS (
        INSERT INTO conversations_version (id, message_id, owner_id, content, status, name, forgotten, error, saved_at)
        SELECT current_id, id, %(owner)s, 'Line ' || id, 'complete', '', false, '', now() FROM message
    )
    INSERT INTO llm_usage (owner_id, created_at, purpose, model, outcome, input_tokens, cached_tokens, written_tokens,
        output_tokens, cost, milliseconds, imported)
    SELECT %(owner)s, now() - n * interval '30 seconds', 'reply', 'model', 'done', 900, 0, 0, 90, 0.001, 900, false
    FROM generate_series(1, 1000000) n
"""


def generate_text(word_count: int) -> str:
    return " ".join(rng.choices(WORDS, cum_weights=WEIGHTS, k=word_count)).capitalize() + "."


def create_accounts(model: StandIn) -> dict[str, Any]:
    """Create a new and a heavy staff account, and a third with a million messages and usage rows."""
    with run_stores(settings.DATA_DIR):
        call_command("migrate", verbosity=0)
        app.loader.import_default_modules()
        fixtures = {name: _create_account(name, model, heavy=name == "heavy") for name in ["new", "heavy"]}
        bulk_user = User.objects.create_superuser("crowd")
        with connection.cursor() as cursor:
            cursor.execute(MILLION_ROWS_SQL, {"owner": bulk_user.pk, "chat": create_conversation(bulk_user)[0].pk})
            cursor.execute("VACUUM ANALYZE")
        connection.close()
        connection.close_pool()
    return fixtures


def _create_account(name: str, model: StandIn, heavy: bool) -> dict[str, Any]:
    user = User.objects.create_superuser(name)
    account = PopulatedAccount(user, Worker(), model, "marker")
    ids = collect_ids(account) | {
        "stories": _create_story(account, model, 60 if heavy else 3),
        "length": 5000 if heavy else 50,
    }
    cast = Character.objects.bulk_create(
        Character(owner=user, name=generate_text(2), description=generate_text(400), tags=[rng.choice(WORDS[:40])])
        for _ in range(500 if heavy else 3)
    )
    chats = [_create_chat(user, cast[n % 500 : n % 500 + n % 2], 47 + n % 2) for n in range(1999 if heavy else 0)]
    longest_chat, messages = _create_chat(user, cast[:3], ids["length"])
    assistant_chat = _create_chat(user, [], ids["length"] // 10)
    facts = [
        Fact(owner=user, conversation=chat, witnesses=chat_messages[0].witnesses, content=generate_text(10), position=0)
        for chat, chat_messages in [*chats, (longest_chat, messages)]
        for _ in range(5)
    ]
    index_facts(facts)
    Fact.objects.bulk_create(facts, batch_size=2000)
    ids |= {"chats": longest_chat.pk, "conversations": longest_chat.pk, "messages": messages[-1].pk}
    ids |= {"assistant": assistant_chat[0].pk, "short": account.chat.id}
    ids["cast"] = assert_ok(account.api.get(f"/api/stories/{ids['stories']}/cast"))["results"][0]["id"]

    cookies = {key: morsel.value for key, morsel in create_page_client(user).cookies.items()}
    return {"ids": ids, "cookies": cookies}


def _create_chat(user: User, cast: list[Character], length: int) -> Any:
    drafts = []
    for position in range(length):
        speaker = cast[position % len(cast)] if cast and position % 2 else None
        version = Version(
            content=generate_text(60 if position % 2 else 20), speaker=speaker, name=speaker.name if speaker else ""
        )
        drafts.append(MessageDraft(["user", "assistant"][position % 2], [version]))
    return create_conversation(user, cast, drafts)


def _create_story(account: PopulatedAccount, model: StandIn, chapter_count: int) -> int:
    mock_responses.script_story_responses(model, words=3000)
    fields = {"title": "Saltmere", "premise": "The harbour light went out.", "chapter_count": chapter_count}
    pk = assert_ok(account.api.post("/api/stories", fields))["id"]
    assert_ok(account.api.post(f"/api/stories/{pk}/generate", {"chapters": chapter_count}))
    Worker().run(["model"])
    model.reset()
    return pk
