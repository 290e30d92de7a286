"""Times API calls and pages in an account with one end user, and again with many, and counts the rows that they read.

python -m benchmarks.end_users [--end-users 100000] [--words-only]

One end user is made through the API, and their rows are then copied in SQL. The calls run in this process against the
stand-in. A call that reads about as many rows as there are end users scans other projects.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import django
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, models, transaction

from tests.support.cluster import copy_migrated_cluster
from tests.support.standin import StandIn

RUN_COUNT = 5
# The copy with number n adds n times this to each id. The original rows have smaller ids.
ID_STRIDE = 10_000
# For each table that is copied, the lookup to its project.
PROJECT_PATHS = {
    "conversations.Project": "pk",
    "conversations.Conversation": "project",
    "conversations.Message": "conversation__project",
    "conversations.Version": "message__conversation__project",
    "facts.Fact": "project",
    "facts.Fact_sources": "fact__project",
    "facts.TurnMessage": "conversation__project",
    "timeline.Digest": "conversation__project",
    "recall.SearchIndex": "partition",
    "recall.VisibilityGroup": "search_index__partition",
    "recall.Passage": "search_index__partition",
    "recall.Vector": "search_index__partition",
}
# The expressions for columns whose copies must differ, besides ids.
COPY_EXPRESSIONS = {
    "conversations_project.end_user": "'copy ' || n",
    "conversations_conversation.updated_at": "now() + n * interval '1 ms'",
    "conversations_version.dependencies": "CASE WHEN dependencies IS NOT NULL THEN ARRAY[-n::bigint] END",
    "facts_fact.origin": "gen_random_uuid()",
    "recall_passage.terms": "ARRAY(SELECT hashint4(term # n) FROM unnest(terms) term)",
    "recall_passage.version_id": f"version_id + n * {ID_STRIDE}",
}
_READ_COUNTS = """
    SELECT relname, seq_tup_read FROM pg_stat_user_tables
    UNION ALL SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes
"""


class Measurement(NamedTuple):
    milliseconds: float
    read_counts: Counter[str]  # Rows per call, by table or index.


def copy_project(project_id: int, copy_count: int) -> None:
    copied_models: list[Any] = [apps.get_model(label) for label in PROJECT_PATHS]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # Skips the checks of foreign keys.
        for model, path in zip(copied_models, PROJECT_PATHS.values(), strict=True):
            fields = [field for field in model._meta.concrete_fields if not field.generated]
            columns = ", ".join(f'"{field.column}"' for field in fields)
            values = ", ".join(_build_copy_expression(field, copied_models) for field in fields)
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {values} FROM {model._meta.db_table}, "
                f"generate_series(1, %s) n WHERE {model._meta.pk.column} = ANY(%s) ORDER BY n",
                [copy_count, list(model.objects.filter(**{path: project_id}).values_list("pk", flat=True))],
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), copied_models):
            cursor.execute(statement)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _build_copy_expression(field: models.Field, copied_models: list[Any]) -> str:
    if field.primary_key or field.related_model in copied_models:
        return f'"{field.column}" + n * {ID_STRIDE}'
    return COPY_EXPRESSIONS.get(f"{field.model._meta.db_table}.{field.column}", f'"{field.column}"')


def fetch_read_counts() -> Counter[str]:
    # A backend reports its statistics when it exits.
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    time.sleep(0.2)
    with connection.cursor() as cursor:
        return Counter(dict(cursor.execute(_READ_COUNTS).fetchall()))


def measure_call(call: Callable[[], object]) -> Measurement:
    counts_before, durations = fetch_read_counts(), []
    for _ in range(RUN_COUNT):
        start_time = time.perf_counter()
        response = call()
        durations.append(time.perf_counter() - start_time)
        assert getattr(response, "status_code", 200) < 400, response
    read_counts = fetch_read_counts() - counts_before
    per_call = Counter({name: row_count // RUN_COUNT for name, row_count in read_counts.items()})
    return Measurement(1000 * statistics.median(durations), per_call)


def create_calls(model: StandIn) -> tuple[int, dict[str, Callable[[], object]]]:
    """Create the account. Return the id of the project to copy, and the calls to measure by name."""
    from conversations.memory import load_redactor
    from memoryproject.accounts.models import User
    from tests.support.chat import Chat, assert_ok, build_history
    from tests.support.learning import build_fact, queue_facts
    from tests.support.projects import create_project
    from tests.support.users import create_api_client, create_page_client
    from tests.support.worker import Worker

    user, worker, numbers = User.objects.create_user("app"), Worker(), count()
    api, pages = create_api_client(user), create_page_client(user)
    statement, question = "My parrot is called Zanzibar.", "What is my parrot called?"

    def start_chat(**scope: object) -> Chat:
        chat = Chat(api, **scope)
        queue_facts(model, build_fact(statement))
        chat.send(statement)
        worker.run()
        return chat

    def erase_new_end_user() -> object:
        chat = Chat(api, user_id=f"new {next(numbers)}", messages=build_history(*[statement] * 120))
        return api.delete(f"/api/projects/{chat.get_details()['project']}")

    def append_and_learn() -> None:
        assert_ok(
            api.post(f"{end_user_chat.url}/history", {"messages": build_history(statement, "Oh."), "learn": True})
        )
        worker.run()

    def move_chat_and_back() -> None:
        for project in (own_project, None):
            own_chat.update(project=project)

    copied_chat, end_user_chat, own_chat = start_chat(user_id="original"), start_chat(user_id="ana"), start_chat()
    own_project, partition_id = create_project(api), end_user_chat.get_details()["project"]
    calls: dict[str, Callable[[], object]] = {}
    for label, scope, chat in [("end user", {"user_id": "ana"}, end_user_chat), ("account", {}, own_chat)]:
        paths = ["memory/search", "memory/facts", "memory/facts/search", "memory/stats", "memory/timeline"]
        for path in [*paths, "conversations", "documents", "projects"]:
            calls[f"GET /api/{path}, {label}"] = partial(api.get, f"/api/{path}", {"q": "parrot", **scope})
        calls[f"POST /api/memory/context, {label}"] = partial(
            api.post, "/api/memory/context", {"query": question, **scope}
        )
        calls[f"send, {label}"] = partial(chat.post, question)
        calls[f"forget a message, {label}"] = partial(chat.post_action, chat.send("Anything else?"), "forget")
    page_paths = ["", "chats", "chats?q=parrot", "projects", f"projects/{partition_id}", "settings/tokens"]
    page_paths += ["memory?q=parrot", "memory/facts", "memory/documents", "memory/timeline", "memory/controls"]
    page_paths += [f"memory/losses?kind=message&id={own_chat.list_messages()[0]['id']}"]
    for path in [*page_paths, "memory/controls/learn", f"chats/{own_chat.id}/settings"]:
        calls[f"page /{path}"] = partial(pages.get, f"/{path}")
    return copied_chat.get_details()["project"], calls | {
        "secret lookup": partial(load_redactor, user.pk, partition_id),
        "append, index and learn a turn": append_and_learn,
        "periodic poll": worker.poll_and_run,
        "move a chat and back": move_chat_and_back,
        "create and erase an end user": erase_new_end_user,
    }


def main(data_dir: Path, end_user_count: int, words_only: bool) -> None:
    with StandIn() as model:
        environment = {"DATA_DIR": str(data_dir), "MAX_REPLIES_A_MINUTE": "10000", "ALLOWED_HOSTS": "testserver"}
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)
        os.environ.update(model.env | environment | ({"RECALL_EMBEDDER": ""} if words_only else {}))
        os.environ["DJANGO_SETTINGS_MODULE"] = "memoryproject.settings"
        copy_migrated_cluster(data_dir)
        django.setup()
        from memoryproject.celery import app
        from memoryproject.embedded.stores import run_stores

        call_command("fetch_embedder")
        app.loader.import_default_modules()
        with run_stores(data_dir):
            project_id, calls = create_calls(model)
            baselines = {name: measure_call(call) for name, call in calls.items()}
            copy_project(project_id, end_user_count)
            print(f"{'Call':45} {'ms, few':>9} {f'ms, {end_user_count:,}':>12} {'rows read':>10}  most from")
            for name, call in calls.items():
                milliseconds, read_counts = measure_call(call)
                sources = ", ".join(f"{source} {row_count:,}" for source, row_count in read_counts.most_common(2))
                timings = f"{baselines[name].milliseconds:9.1f} {milliseconds:12.1f}"
                print(f"{name:45} {timings} {read_counts.total():10,}  {sources}", flush=True)
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--end-users", type=int, default=100_000)
    parser.add_argument("--words-only", action="store_true", help="Search without the embedder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="end-users-") as directory:
        main(Path(directory, "data").resolve(), options.end_users, options.words_only)
