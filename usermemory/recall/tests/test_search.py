from datetime import UTC, datetime

import pytest

from characters.models import Character
from conversations.models import Version
from usermemory.recall.models import Passage

from .support import build_draft

CAT, CAR = "My cat is called Biscuit", "The car needs new brake pads"


def test_lexical_search_returns_documented_fields(account):
    [message] = account.add_indexed_chat(build_draft(CAT, name="Ada", created_at=datetime(2024, 3, 5, tzinfo=UTC)))
    account.add_indexed_chat(CAR)

    best, second = account.search_hits("biscuit")

    assert best.pop("score") > second["score"]
    assert best == {
        "message_id": message.pk,
        "conversation_id": message.conversation_id,
        "role": "user",
        "name": "Ada",
        "text": CAT,
        "created_at": "2024-03-05T00:00:00Z",
    }


def test_semantic_search_matches_related_words(account):
    account.add_indexed_chat(CAT)
    account.add_indexed_chat(CAR)

    assert account.search_texts("pet")[0] == CAT
    assert account.search_texts("vehicle repair")[0] == CAR


def test_long_message_returns_one_passage(account):
    filler = "The committee went over the agenda once more and agreed to meet again. "
    account.add_indexed_chat(f"{filler * 200}The spare key is under the blue flowerpot. {filler * 80}")

    [text] = account.search_texts("Where is the spare key?")

    assert "under the blue flowerpot" in text
    assert len(text) <= 700


def test_filters_restrict_results(account):
    pirate = Character.objects.create(owner=account.user, name="Pirate")
    old, _ = account.add_indexed_chat("Rum in May", "Rum indeed", created_at=datetime(2024, 5, 1, tzinfo=UTC))
    account.add_indexed_chat("Rum at sea", characters=[pirate])

    assert len(account.search_texts("rum")) == 3
    assert len(account.search_texts("rum", limit=2)) == 2
    assert account.search_texts("rum", exclude_conversation=old.conversation_id) == ["Rum at sea"]
    assert account.search_texts("rum", character=pirate.pk) == ["Rum at sea"]
    assert account.search_texts("rum", role="assistant") == ["Rum indeed"]
    assert account.search_texts("rum", after="2024-06-01") == ["Rum at sea"]
    assert account.search_texts("rum", before="2024-06-01T00:00:00Z", role="user") == ["Rum in May"]
    assert account.search_texts("rum", before="2020-01-01") == []
    assert account.search_texts("rum", character=2**63 - 2, exclude_conversation=1, before="2000-01-01") == []


def test_setting_excludes_assistant_messages(account, settings):
    account.add_indexed_chat("Rum in May", "Rum indeed")
    assert "Rum indeed" in account.recall_text("Any rum?")

    settings.MEMORY_SEARCH_BOTH_TYPES = False

    assert account.search_texts("rum") == ["Rum in May"]
    assert "Rum indeed" not in account.recall_text("Any rum?")


def test_fork_copies_are_one_result(account):
    for _ in range(3):
        account.add_indexed_chat(CAT)
    account.add_indexed_chat(CAR)
    assert account.search_texts("cat", limit=2) == [CAT, CAT]

    Version.objects.filter(content=CAT).update(origin="8d5a3c1e-0000-4000-8000-000000000000")

    assert account.search_texts("cat", limit=2) == [CAT, CAR]


def test_search_is_isolated_by_account(account, other):
    [own_message] = account.add_indexed_chat(CAT)
    other.add_indexed_chat(CAR)

    assert other.search_texts("cat called Biscuit") == [CAR]
    assert other.search_texts("cat", exclude_conversation=own_message.conversation_id + 99) == [CAR]
    assert other.get_stats() == {"messages": 1, "pending": 0}


def test_colliding_term_keys_do_not_cross_accounts(account, other):
    [own_message], [other_message] = account.add_indexed_chat(CAT), other.add_indexed_chat(CAR)
    Passage.objects.filter(message=own_message).update(terms=other_message.passages.get().terms)

    assert other.search_texts("brake pads") == [CAR]


@pytest.mark.parametrize(
    "text", ["the", "?!", "'; DROP TABLE x; -- %s %(a)s {} \\", "🙂", "31 February", "word " * 5000]
)
def test_unusual_queries_succeed(account, text):
    account.add_indexed_chat(CAT)

    assert account.search_texts(text) == account.search_texts(text, role="user") == [CAT]


@pytest.mark.parametrize(
    "parameters", [{}, {"q": " "}, {"q": "a\0"}, {"q": "a", "limit": 0}, {"q": "a", "after": "soon"}]
)
def test_invalid_parameter_is_named_in_error(account, parameters):
    response = account.api.get("/api/memory/search", parameters)

    assert response.status_code == 400
    assert list(response.json()["fields"]) == [[*parameters, "q"][len(parameters) - 1]]


def test_empty_account_returns_no_results(account):
    assert account.search_texts("cat") == []
    assert account.get_stats() == {"messages": 0, "pending": 0}
