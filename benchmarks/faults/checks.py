"""Invariants that must hold after the faults. Each has a query for violations and a statement that injects one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psycopg

from .model import MARKER
from .users import CHAPTERS, SimulatedUser

SETUP_SQL = f"""
    CREATE TEMP VIEW current_message AS
        SELECT message.id, message.role, version.id AS version_id, content,
            NOT (message.forgotten OR version.forgotten OR withdrawn OR hidden) AND status = 'complete' AS rememberable
        FROM conversations_message message JOIN conversations_version version ON version.id = current_id;
    CREATE TEMP VIEW rememberable_marker AS
        SELECT (regexp_matches(content, '{MARKER}', 'g'))[1] AS marker FROM current_message WHERE rememberable;
    CREATE TEMP TABLE acknowledged (id bigint, content text);
    CREATE TEMP TABLE deleted (id bigint);
    CREATE TEMP TABLE imported (content text);
    CREATE TEMP TABLE story (id bigint);
"""


@dataclass(frozen=True)
class Check:
    title: str
    violations_sql: str
    injection_sql: str


def _build_update(table: str, assignments: str, where: str = "true") -> str:
    return f"UPDATE {table} SET {assignments} WHERE ctid = (SELECT ctid FROM {table} WHERE {where} LIMIT 1)"


def _build_staleness_check(title: str, table: str, column: str) -> Check:
    markers = f"SELECT (regexp_matches({column}::text, '{MARKER}', 'g'))[1] FROM {table}"
    # The injection hides the source of an existing memory, so the check also fails if no memory was created.
    injection_sql = f"""
        UPDATE conversations_message SET hidden = true
        WHERE id IN (SELECT id FROM current_message WHERE content LIKE '%' || ({markers} LIMIT 1) || '%')
    """
    return Check(
        f"{title} from text that is no longer current", f"{markers} EXCEPT TABLE rememberable_marker", injection_sql
    )


_ACKNOWLEDGED = "id IN (SELECT version_id FROM current_message JOIN acknowledged USING (id) WHERE role = 'user')"
_IMPORTED = "content IN (TABLE imported)"
_FROM_ANY_CHAT = "FROM conversations_conversation LIMIT 1"

DURABILITY_CHECKS = [
    Check(
        "acknowledged messages lost or changed",
        "TABLE acknowledged EXCEPT SELECT id, content FROM current_message",
        _build_update("conversations_version", "content = ''", _ACKNOWLEDGED),
    ),
    Check(
        "messages stored twice",
        f"""SELECT FROM conversations_version WHERE content ~ '{MARKER}'
            GROUP BY content HAVING count(DISTINCT message_id) > 1""",
        _build_update("conversations_version", "content = (TABLE imported LIMIT 1)", _ACKNOWLEDGED),
    ),
    Check(
        "deleted messages that came back",
        "SELECT FROM deleted JOIN current_message USING (id)",
        _build_update("conversations_message", "id = (TABLE deleted LIMIT 1)"),
    ),
    Check(
        "imported messages missing",
        "TABLE imported EXCEPT SELECT content FROM current_message",
        _build_update("conversations_version", "content = ''", _IMPORTED),
    ),
]
COMPLETION_CHECKS = [
    Check(
        "replies still streaming",
        "SELECT FROM conversations_version WHERE status = 'streaming'",
        _build_update("conversations_version", f"status = 'streaming', streaming_in_id = (SELECT id {_FROM_ANY_CHAT})"),
    ),
    Check(
        "imports not done",
        "SELECT FROM imports_import WHERE status <> 'done'",
        _build_update("imports_import", "status = 'running'"),
    ),
    Check(
        "stories without all their chapters and ledger entries",
        f"""SELECT FROM story JOIN stories_story whole USING (id) WHERE status <> 'idle' OR {CHAPTERS} <> (
            SELECT count(*) FROM stories_chapter chapter JOIN stories_ledgerentry ON chapter_id = chapter.id
            WHERE chapter.story_id = story.id AND published)""",
        _build_update("stories_chapter", "published = false"),
    ),
    Check(
        "messages not indexed",
        """SELECT version_id FROM current_message WHERE rememberable
            EXCEPT SELECT version_id FROM recall_passage passage JOIN recall_vector ON passage_id = passage.id""",
        "DELETE FROM recall_vector WHERE passage_id = (SELECT min(passage_id) FROM recall_vector)",
    ),
    Check(
        "facts, profile and summary jobs left",
        "SELECT FROM learning_job",
        f"""INSERT INTO learning_job (owner_id, conversation_id, kind, turn, requested, attempts, error)
            SELECT owner_id, id, 1, -1, false, 0, '' {_FROM_ANY_CHAT}""",
    ),
    Check(
        "titles still due",
        "SELECT FROM conversations_titlejob WHERE due_at IS NOT NULL",
        f"""INSERT INTO conversations_titlejob (conversation_id, due_at, attempts) SELECT id, now(), 0 {_FROM_ANY_CHAT}
            ON CONFLICT (conversation_id) DO UPDATE SET due_at = now()""",
    ),
]
STALENESS_CHECKS = [
    Check(
        "passages from text that is no longer current",
        "SELECT version_id FROM recall_passage EXCEPT SELECT version_id FROM current_message WHERE rememberable",
        _build_update("conversations_message", "hidden = true", "id IN (SELECT message_id FROM recall_passage)"),
    ),
    _build_staleness_check("facts", "facts_fact", "(content || quote)"),
    _build_staleness_check("profile items", "profile_item", "value"),
    _build_staleness_check("profile history", "profile_change", "profile_change"),
    _build_staleness_check("summaries", "summary_summarypart", "text"),
    _build_staleness_check(
        "titles", "(SELECT title FROM conversations_conversation WHERE title ~ '^zq') titled", "title"
    ),
]


def load_expected_state(database: psycopg.Connection[Any], users: Sequence[SimulatedUser]) -> None:
    database.execute(SETUP_SQL)
    cursor = database.cursor()
    for user in users:
        cursor.executemany("INSERT INTO acknowledged VALUES (%s, %s)", user.texts.items())
        for table, values in {"deleted": user.deleted, "imported": user.imported, "story": user.stories}.items():
            cursor.executemany(f"INSERT INTO {table} VALUES (%s)", [[value] for value in values])


def count_violations(database: psycopg.Connection[Any], check: Check) -> int:
    return database.execute(check.violations_sql).rowcount


def detects_injected_violation(database: psycopg.Connection[Any], check: Check) -> bool:
    initial_count = count_violations(database, check)
    with database.transaction(force_rollback=True):
        database.execute("SET LOCAL session_replication_role = replica")
        database.execute(check.injection_sql)
        return count_violations(database, check) > initial_count
