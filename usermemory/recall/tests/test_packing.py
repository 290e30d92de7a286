"""How much a reply's prompt quotes, and in what form."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from memoryproject.llm.tokens import estimate_tokens

from .support import build_draft

CITIES = ["Oslo", "Lima", "Cairo", "Kyoto", "Porto", "Quito", "Dakar", "Hanoi", "Tunis", "Perth"]
TRIP_QUESTION = "Which cities have I travelled to?"
RECIPE = "Lentil soup\n\n" + "".join(
    f"{step}. Stir the pot for {step + 2} minutes, then taste and season it before you go on.\n    Keep the lid on.\n"
    for step in range(1, 19)
)


@pytest.fixture
def traveller(account):
    for month, city in enumerate(CITIES, 1):
        account.add_chat(f"I travelled to {city} for a week.", created_at=datetime(2024, month, 5, tzinfo=UTC))
    account.worker.run()
    return account


def test_question_with_many_answers_gets_all_unless_capped(traveller, settings):
    section = traveller.recall_section(TRIP_QUESTION)

    assert [line.split()[4] for line in section.splitlines() if line.startswith("User:")] == CITIES
    assert [len(traveller.recall_memories(TRIP_QUESTION, max_results=cap)) for cap in (0, 1, 4)] == [0, 1, 4]
    assert 1 < len(traveller.recall_memories(TRIP_QUESTION, is_plain_text=True)) < len(CITIES)


def test_section_stays_within_small_budget(traveller):
    for token_budget in (100, 150, 220):
        assert token_budget / 2 < estimate_tokens(traveller.recall_section(TRIP_QUESTION, token_budget=token_budget))
        assert estimate_tokens(traveller.recall_section(TRIP_QUESTION, token_budget=token_budget)) <= token_budget


def test_section_groups_messages_by_chat_and_day(account):
    first_day = datetime(2024, 3, 5, 9, tzinfo=UTC)
    account.add_chat(build_draft("The kayak is sold.", name="Ada", created_at=first_day + timedelta(9)))
    account.add_indexed_chat(
        build_draft("I bought a kayak.", name="Ada", created_at=first_day),
        build_draft("ok", "assistant", created_at=first_day),
        build_draft("The kayak is red, with a white stripe on each side.", name="Ada", created_at=first_day),
        build_draft("Your kayak needs a paddle.", "assistant", created_at=first_day + timedelta(1)),
    )

    with time_machine.travel(first_day + timedelta(10)):
        lines = account.recall_section("What do you know about my kayak?").splitlines()

    assert lines[2:-1] == [
        *(
            "[Tue 5 Mar 2024]",
            "Ada (the user): I bought a kayak.",
            "…",
            "Ada: The kayak is red, with a white stripe on each side.",
        ),
        *("[Wed 6 Mar 2024]", "Assistant: Your kayak needs a paddle."),
        *("[Thu 14 Mar 2024, 09:00]", "Ada: The kayak is sold."),
    ]


def test_requested_text_is_quoted_whole(traveller):
    traveller.add_indexed_chat("Can you give me a recipe for dinner?", RECIPE, "That recipe was lovely.")
    request = "Give me that recipe again, with all the steps"

    assert "Assistant: " + RECIPE.strip().replace("\n", "\n\t") in traveller.recall_section(request)
    assert " ".join(RECIPE.split()) in traveller.recall_section(request, is_plain_text=True)
    clipped_section = traveller.recall_section(request, token_budget=400)
    assert ["1. Stir" in clipped_section, "18. Stir" in clipped_section, "…" in clipped_section] == [True, False, True]


@pytest.mark.parametrize(
    ("fact", "turn"),
    [
        (
            "The locksmith is called Ottoline.",
            "I travelled such a lot. Oslo was cold and Cairo was hot. Did I like Lima? Anyway, who is my locksmith?",
        ),
        (
            "The locksmith is called Ottoline.",
            "so i travelled to oslo for a week and then to lima for a week and then kyoto, " * 4 + "whos my locksmith",
        ),
        ("读书会的地点是杭州。", "我去过很多城市。奥斯陆很冷，开罗很热。你也喜欢旅行吗？对了，读书会在哪里？"),
    ],
)
def test_question_at_end_of_rambling_message_is_found(traveller, fact, turn):
    traveller.add_indexed_chat(fact)

    assert fact in traveller.recall_text(turn, max_results=3)


def test_newest_of_many_near_duplicates_is_quoted_first(account):
    for week in range(60):
        created_at = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(weeks=week)
        account.add_chat(f"My weight this morning is {90 - week % 5} kilos.", created_at=created_at)
    account.add_indexed_chat("My weight this morning is down to 71 kilos, at last.")

    assert "71" in account.recall_text("What is my weight?", max_results=1)


@time_machine.travel(datetime(2027, 1, 8, 12, tzinfo=UTC))
def test_search_ranks_messages_of_named_period_first(account):
    texts_by_day = {
        "2026-07-10": "I repainted the shed.",
        "2026-07-25": "I sold the trailer.",
        "2026-07-26": "I adopted a tortoise.",
        "2026-07-28": "I joined a choir.",
        "2026-12-23": "我买了一把吉他。",
        "2026-12-30": "我买了一台相机。",
        "2027-01-05": "我买了一本书。",
        "2027-01-06": "我买了一盆花。",
    }
    for day, text in texts_by_day.items():
        account.add_chat(text, created_at=datetime.fromisoformat(f"{day}T10:00Z"))
    account.worker.run()

    assert account.search_texts("我上上周买了什么？")[0] == "我买了一把吉他。"
    assert account.search_texts("我大前天买了什么？")[0] == "我买了一本书。"
    for query in ["2026-07-25/26", "between 25 and 26 July 2026"]:
        assert {*account.search_texts(query)[:2]} == {"I sold the trailer.", "I adopted a tortoise."}
