"""Builds data sets from the model-labelled cases in cases/."""

import random
import re
from datetime import UTC, datetime, timedelta
from itertools import batched, combinations
from pathlib import Path
from typing import NamedTuple

from usermemory.recall.tests.languages import read_turns

from .sets import History

CASES = Path(__file__).with_name("cases")
LANGUAGE_SETS = NO_SHARED_WORD, OTHER_LANGUAGE = "no shared word", "another language"
CHAT_LENGTH, MAX_BACKGROUND_COUNT = 5, 200


class LanguageCases(NamedTuple):
    facts: list[list[str]]  # Each is (statement, direct question, question with no shared word).
    distractors: list[str]
    new_subjects: list[str]


def read_language_cases() -> dict[str, LanguageCases]:
    cases = {}
    for language, *lines in map(str.splitlines, (CASES / "languages.txt").read_text("utf-8").split("\n\n")[1:]):
        *facts, distractors, new_subjects = (line.split(" | ") for line in lines)
        cases[language] = LanguageCases(facts, distractors, new_subjects)
    return cases


def build_language_sets() -> dict[str, list[History]]:
    """Return two sets with one history per language. Its questions and most of its distractors are in that language."""
    cases = read_language_cases()
    sets: dict[str, list[History]] = {NO_SHARED_WORD: [], OTHER_LANGUAGE: []}
    for language, own in cases.items():
        others = [other for name, other in cases.items() if name != language]
        translated = [(others[index % len(others)].facts[index][0], fact[1]) for index, fact in enumerate(own.facts)]
        sets[NO_SHARED_WORD].append(_build_history(language, own, [(fact[0], fact[2]) for fact in own.facts]))
        sets[OTHER_LANGUAGE].append(_build_history(language, own, translated))
    return sets


def list_new_subjects(history: History, fold: int, fold_count: int) -> list[str]:
    """Return turns that `history` cannot help with. No two folds share one."""
    english = read_turns(CASES / "new_subjects.txt")["English", "new subject"]
    cases = read_language_cases().get("Chinese" if _is_chinese(history) else history["name"])
    return english[fold::fold_count] + (cases.new_subjects if cases else [])


def add_chatter(history: History, question: str) -> str:
    """Return a rambling message that ends in `question`."""
    rng, turns = random.Random(question), read_turns(CASES / "new_subjects.txt")
    language, separator = ("Chinese", "") if _is_chinese(history) else ("English", " ")
    chatter = rng.sample(turns[language, "chatter"], rng.randint(2, 7))
    return separator.join([*chatter, rng.choice(turns[language, "transition"]), question])


def _is_chinese(history: History) -> bool:
    return bool(re.fullmatch("[^ぁ-ヿ]*[一-鿿][^ぁ-ヿ]*", history["questions"][0]["text"]))


def _build_history(language: str, cases: LanguageCases, facts: list[tuple[str, str]]) -> History:
    """`facts` has (statement, question) pairs. The distractors are several times what a prompt can hold."""
    rng, turns = random.Random(language), read_turns(CASES / "small_talk.txt")
    texts = [statement for statement, _ in facts] + cases.distractors
    texts += [" ".join(rng.sample(pair, 2)) for pair in combinations(cases.distractors, 2)]
    # Without these, only the facts would have words that no other message has.
    for name in dict.fromkeys(["English", language]):
        statements = [turn for turn in turns.get((name, "pointed"), []) if not {*turn} & {*"?？"}]
        texts += rng.sample(statements, min(MAX_BACKGROUND_COUNT, len(statements)))
    messages = [{"key": str(index), "role": "user", "content": text} for index, text in enumerate(texts)]
    rng.shuffle(messages)
    first_day = datetime(2025, 1, 1, tzinfo=UTC)
    return {
        "name": language,
        "conversations": [
            [message | {"created_at": (first_day + timedelta(day)).isoformat()} for message in chat]
            for day, chat in enumerate(batched(messages, CHAT_LENGTH, strict=False))
        ],
        "questions": [
            {"text": question, "evidence": [str(index)], "kind": language} for index, (_, question) in enumerate(facts)
        ],
    }
