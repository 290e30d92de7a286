"""Reads the context that redaction needs: the text around a passage, and the secrets that an account has named."""

from collections.abc import Iterable
from functools import cache, lru_cache

from memoryproject.core.bulk import format_array_literal
from memoryproject.search.text.secrets import Redactor, find_secrets
from memoryproject.search.text.terms import extract_terms, hash_term
from memoryproject.search.text.traits import Trait

from .index.sql import build_partition_condition, fetch_rows
from .index.texts import PassageText
from .models import SearchIndex

MARGIN_CHARACTERS = 300
MAX_NAMING_PASSAGES = 300
MIN_KNOWN_SECRET_LENGTH = 4

# A passage may name a secret if it has one of _NAMES, or one of _QUALIFIERS together with one of _NOUNS.
_NAMES = (
    "password passwort passwd passcode passphrase passkey pw pwd kennwort geheimzahl contraseña passe senha wachtwoord "
    "hasło heslo lösenord passord adgangskode salasana jelszó şifre sandi пароль пин pin cvv cvc ssn credentials "
    "zugangscode combination 密码 密碼 口令 パスワード 暗証番号 비밀번호"
)
_QUALIFIERS = (
    "api access secret private license licence recovery auth encryption wifi ssh security door alarm gate safe lock "
    "unlock backup seed client card"
)
_NOUNS = "key token code phrase secret number"

# OFFSET 0 keeps each lookup on its index, whatever the planner estimates.
_NAMING_PASSAGES = f"""
    WITH naming AS MATERIALIZED (
        SELECT p.* FROM (
            VALUES (%(names)s::int[], %(names)s::int[]), (%(qualifiers)s::int[], %(nouns)s::int[])
        ) pair (first_keys, second_keys), LATERAL (
            SELECT search_index_id, message_id, version_id, start, stop, created_at, traits FROM recall_passage
            WHERE terms && first_keys AND terms && second_keys OFFSET 0
        ) p WHERE search_index_id = %(index_id)s::bigint
    )
    SELECT substr(v.content, p.start + 1, p.stop - p.start + {MARGIN_CHARACTERS}), coalesce((
        SELECT (SELECT left(content, {MARGIN_CHARACTERS}) FROM conversations_version WHERE id = following.current_id)
        FROM conversations_message following
        WHERE conversation_id = m.conversation_id AND position > m.position ORDER BY position LIMIT 1
    ), '')
    FROM (
        SELECT * FROM (SELECT DISTINCT * FROM naming) naming
        ORDER BY traits & {Trait.BY_USER.value | Trait.HAS_QUESTION.value} = 0, created_at DESC
        LIMIT {MAX_NAMING_PASSAGES}
    ) p,
        LATERAL (SELECT conversation_id, position FROM conversations_message WHERE id = p.message_id OFFSET 0) m,
        LATERAL (SELECT content FROM conversations_version WHERE id = p.version_id OFFSET 0) v
"""
_SURROUNDINGS = f"""
    SELECT p.id, right(left(source.text, span.start), {MARGIN_CHARACTERS}),
        substr(source.text, span.stop + 1, {MARGIN_CHARACTERS}), coalesce((
            SELECT (SELECT right(content, 1000) FROM conversations_version WHERE id = previous.current_id)
            FROM conversations_message previous
            WHERE conversation_id = p.conversation_id AND position < p.position AND p.message_id IS NOT NULL
            ORDER BY position DESC LIMIT 1
        ), '')
    FROM unnest(%(ids)s::bigint[], %(starts)s::int[], %(stops)s::int[]) span (passage_id, start, stop),
        LATERAL (SELECT * FROM recall_passage WHERE id = passage_id OFFSET 0) p,
        LATERAL (
            SELECT content FROM conversations_version WHERE id = p.version_id
            UNION ALL SELECT text FROM recall_page WHERE id = p.page_id
        ) source (text)
"""
_INDEX_ID = "SELECT id FROM recall_searchindex WHERE owner_id = %(owner)s::bigint AND kind = %(kind)s AND "


def find_account_secrets(owner_id: int, partition_id: int | None) -> set[str]:
    """Return the values that the partition's indexed messages name as secrets. Nothing is stored."""
    secrets: set[str] = set()
    parameters = {"owner": owner_id, "kind": str(SearchIndex.Kind.MESSAGES), "partition": partition_id}
    for (index_id,) in fetch_rows(_INDEX_ID + build_partition_condition(partition_id), parameters):
        word_lists = {"names": _NAMES, "qualifiers": _QUALIFIERS, "nouns": _NOUNS}
        keys = {
            name: format_array_literal(hash_term(index_id, term) for term in _get_terms(words))
            for name, words in word_lists.items()
        }
        for text, next_text in fetch_rows(_NAMING_PASSAGES, {"index_id": index_id, **keys}):
            secrets |= _find_confident_secrets(text, next_text)
    return secrets


def redact_passages(passages: Iterable[PassageText], redactor: Redactor) -> dict[int, str]:
    """Return the redacted text by passage id, detecting secrets in the surrounding text and the previous message too.

    A passage that has been deleted since it was read is omitted.
    """
    by_id = {passage.passage_id: passage for passage in passages}
    # The offsets are those of the given text, which may be a snippet of the stored passage.
    parameters = {
        "ids": format_array_literal(by_id),
        "starts": format_array_literal(passage.start for passage in by_id.values()),
        "stops": format_array_literal(passage.start + len(passage.text) for passage in by_id.values()),
    }
    rows = fetch_rows(_SURROUNDINGS, parameters)
    return {pk: redactor.redact_passage(by_id[pk].text, *context) for pk, *context in rows}


@cache
def _get_terms(words: str) -> frozenset[str]:
    return frozenset(term for word in words.split() for term in extract_terms(word))


@lru_cache(maxsize=4 * MAX_NAMING_PASSAGES)
def _find_confident_secrets(text: str, next_text: str) -> frozenset[str]:
    # A false positive here would be redacted from every memory of the account.
    secrets = find_secrets(text, confident_only=True) | find_secrets(next_text, text, confident_only=True)
    return frozenset(secret for secret in secrets if len(secret) >= MIN_KNOWN_SECRET_LENGTH)
