"""Chat behaviour that the benchmark sets do not cover. Every case is model-labelled, and none is training data."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine

from memoryproject.search.query_embedding import QueryEmbeddingCache
from memoryproject.search.ranking.small_talk import classify_turn
from memoryproject.search.text.small_talk import CERTAIN_LOG_ODDS, LIKELY_LOG_ODDS

from .languages import LANGUAGES, TURNS

CASES = Path(__file__).with_name("cases")


def read_cases(name):
    return (CASES / name).read_text().split("\n", 1)[1]


@pytest.fixture
def everyday_account(account):
    for days, chat in enumerate(read_cases("everyday.txt").split("\n\n")):
        account.add_chat(*chat.splitlines(), created_at=datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days))
    account.worker.run()
    return account


def find_missed_cases(account, cases, **fields):
    """Return the cases whose turns do not recall the expected words."""
    return [case for case in cases if case[-1] not in account.recall_text(*case[:-1], **fields)]


def test_small_talk_recalls_nothing(everyday_account):
    turns = TURNS["English", "small talk"]

    false_positives = [
        turn for turn in turns if everyday_account.recall_text("My sister is visiting.", "How nice!", turn)
    ]

    assert len(false_positives) <= 0.05 * len(turns), false_positives


def test_substantive_turns_are_rarely_classified_as_small_talk():
    turns = [turn for (_, kind), turns in TURNS.items() if kind == "pointed" for turn in turns]

    misclassified = [turn for turn in turns if classify_turn(turn, QueryEmbeddingCache()).is_clear]

    assert len(misclassified) <= 0.02 * len(turns), misclassified


def test_short_questions_about_user_are_not_small_talk():
    turns = ["What stresses me out?", "What do I like?", "What am I like?", "What's bothering me?", "Was stresst mich?"]
    turns += ["What do I enjoy?", "Who do I trust?", "¿Qué me estresa?", "Что меня бесит?", "什么让我有压力？"]

    assert [turn for turn in turns if classify_turn(turn, QueryEmbeddingCache()).log_odds > LIKELY_LOG_ODDS] == []


def test_greeting_with_indexed_name_is_searched(account):
    turn = "hallo, Bello ist wieder da"
    assert LIKELY_LOG_ODDS < classify_turn(turn, QueryEmbeddingCache()).log_odds <= CERTAIN_LOG_ODDS
    account.add_indexed_chat("Hallo, ich bin wieder da und habe Kuchen gebacken")
    assert account.recall_text(turn) == ""

    account.add_indexed_chat("Bello ist gestern weggelaufen")

    assert "weggelaufen" in account.recall_text(turn)


def test_follow_up_of_common_words_is_searched(account):
    account.add_indexed_chat("We visited the lighthouse at Dunmore in May")

    assert "May" in account.recall_text("I keep thinking of that lighthouse", "It sounded lovely.", "when was that?")


def test_new_subject_recalls_nothing(everyday_account):
    turns = ["What is the capital of Mongolia?", "Explain photosynthesis.", "Write a haiku about volcanoes"]

    assert [turn for turn in turns if everyday_account.recall_text(turn)] == []


def test_plain_questions_are_not_classified_as_small_talk(everyday_account):
    cases = [
        ("Where do I work?", "night nurse"),
        ("what's my job", "night nurse"),
        ("Hi! What's my dog called?", "Pickle"),
        ("Thanks. Which antibiotics should I avoid?", "penicillin"),
        ("What car do I have?", "Skoda"),
        ("Good morning, any ideas for my kid's birthday?", "dinosaur"),
        ("Pickle", "greyhound"),
        ("Which language am I studying?", "Portuguese"),
        ("What was that recipe you gave me?", "curry"),
        ("What did Siobhan advise?", "five years"),
    ]

    assert find_missed_cases(everyday_account, cases) == []


def test_follow_up_uses_context_turns(everyday_account):
    cases = [
        ("What is Ingrid teaching me?", "Beekeeping.", "and her sister?", "Solveig"),
        ("When is Dmitri's wedding?", "In the autumn.", "What about his brother?", "cello"),
        ("I'm flying to Lisbon soon.", "Is your hotel sorted?", "What's the number for that?", "88412907"),
        ("I'm thinking about my greyhound.", "They are lovely dogs.", "What's he called?", "Pickle"),
    ]

    assert find_missed_cases(everyday_account, cases, max_results=1) == []


def test_subject_change_ignores_context_turns(everyday_account):
    assert (
        find_missed_cases(
            everyday_account,
            [("What is Ingrid teaching me?", "Beekeeping.", "My allergy?", "penicillin")],
            max_results=1,
        )
        == []
    )


def test_exact_names_numbers_and_identifiers_are_found(everyday_account):
    for query in ["parse_invoice_header", "parse_invoice_rows", "getUserById", "ERR-4021", "ERR-4012", "v2.14.1"]:
        assert query in everyday_account.search_texts(query)[0]
    for query in ["88412907", "55120034", "Okonkwo", "O'Connor", "Tromsø"]:
        assert query in everyday_account.search_texts(f"What do you know about {query.lower()}?")[0]
    assert "getUserById" in everyday_account.search_texts("get_user_by_id")[0]


SCENE = (
    "*The rain has not let up since dusk, and the tavern's windows run with it. I shake the water from my cloak, "
    "hang it by the fire and take the seat across from you, rubbing my hands together until the feeling returns.* "
    '"A foul night to be on the road," *I mutter, waving the innkeeper over for two mugs of ale.* {} '
    "*I lean back and watch the flames for a while. Somewhere upstairs a door slams, and the men at the dice table "
    "burst out laughing. I take a slow drink, wipe my mouth, and wait to see what you will say.*"
)


def test_long_role_play_message_recalls_its_allusion(account):
    for chat in read_cases("tale.txt").split("\n\n"):
        account.add_chat(*chat.splitlines())
    account.worker.run()
    allusions = [
        ("*My fingers find the silver locket at my throat, and I wonder if you remember whose it was.*", "grandmother"),
        ('"We will have to face Captain Varrick again sooner or later."', "burned the granary"),
        ("*The old wound in my shoulder aches, where the arrow went in.*", "crossbow"),
        ('"I have not forgotten what you swore to me at the lighthouse."', "never to leave"),
        ('"The wolf cub must be nearly grown by now."', "Ash"),
    ]

    assert find_missed_cases(account, [(SCENE.format(allusion), words) for allusion, words in allusions]) == []


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("My favourite colour is blue.", "My favourite colour is green.", "What is my favourite colour?"),
        ("I live in Berlin.", "I live in Lisbon now.", "Where do I live?"),
        ("The wifi password is otter99.", "I changed the wifi password to heron42.", "What's the wifi password?"),
        ("The team meeting is on Monday at 10.", "Update: the team meeting is at 3.", "When is the team meeting?"),
        ("My rent is 900 euros a month.", "My rent went up to 975 euros a month.", "How much is my rent?"),
    ],
)
def test_newer_of_two_near_duplicates_ranks_first(account, other, old, new, query):
    # The second account has the reverse order, which shows that the wording does not decide.
    for tested_account, earlier, later in [(account, old, new), (other, new, old)]:
        tested_account.add_indexed_chat(later, "Noted.", created_at=datetime(2024, 6, 1, tzinfo=UTC))
        tested_account.add_indexed_chat(earlier, "Noted.", created_at=datetime(2024, 1, 1, tzinfo=UTC))
        tested_account.add_indexed_chat("I went swimming in the lake.", "How refreshing.")

        assert tested_account.search_texts(query)[:2] == [later, earlier]


@time_machine.travel(datetime(2025, 5, 14, 3, tzinfo=UTC))
def test_dates_use_account_time_zone(account):
    cooked = {
        "risotto": datetime(2025, 2, 10, 12, tzinfo=UTC),
        "goulash": datetime(2025, 2, 28, 20, tzinfo=UTC),  # 1 March in Auckland.
        "paella": datetime(2025, 4, 20, 12, tzinfo=UTC),
        "ramen": datetime(2025, 5, 4, 20, tzinfo=UTC),  # Monday 5 May in Auckland.
        "tacos": datetime(2025, 5, 13, 1, tzinfo=UTC),
    }
    for dish, created_at in cooked.items():
        account.add_indexed_chat(f"I cooked {dish} for dinner.", created_at=created_at)
    account.add_indexed_chat("I started this job last week.", created_at=datetime(2024, 9, 1, tzinfo=UTC))
    account.user.time_zone = "Pacific/Auckland"
    account.user.save()
    cases = [
        ("What did I cook in March?", "goulash"),
        ("What did I cook last week?", "ramen"),
        ("What did we talk about last week?", "ramen"),
        ("What did I tell you yesterday?", "tacos"),
        ("What did we discuss in April?", "paella"),
        ("Was habe ich im Februar gekocht?", "risotto"),
    ]

    assert find_missed_cases(account, cases, max_results=1) == []


@pytest.mark.parametrize("language", LANGUAGES.values(), ids=LANGUAGES)
def test_other_languages_work_by_default(account, language):
    for text in language.messages:
        account.add_chat(text)
    account.worker.run()

    assert find_missed_cases(account, language.lexical_questions.items(), max_results=1) == []
    assert len(find_missed_cases(account, language.semantic_questions.items(), max_results=5)) <= 2
    false_positives = [turn for turn in language.small_talk if account.recall_text(turn)]
    assert len(false_positives) <= 0.05 * len(language.small_talk), false_positives
