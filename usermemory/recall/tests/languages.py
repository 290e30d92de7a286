"""The model-labelled cases in each language, for the tests and the benchmarks."""

from pathlib import Path
from typing import NamedTuple


class Language(NamedTuple):
    messages: list[str]
    lexical_questions: dict[str, str]  # Maps each question to the expected message.
    semantic_questions: dict[str, str]
    small_talk: list[str]
    new_subjects: list[str]


def read_turns(path):
    """Return the turns by (language, kind)."""
    parts = map(str.splitlines, path.read_text(encoding="utf-8").split("\n\n")[1:])
    return {tuple(title.split(": ")): " | ".join(lines).split(" | ") for title, *lines in parts}


def _parse_language(name, lines):
    *facts, distractors, new_subjects = (line.split(" | ") for line in lines)
    questions = [{fact[column]: fact[0] for fact in facts} for column in (1, 2)]
    return Language([*(fact[0] for fact in facts), *distractors], *questions, TURNS[name, "small talk"], new_subjects)


_CASES = Path(__file__).with_name("cases")
TURNS = read_turns(_CASES / "turns.txt")
_PARTS = (_CASES / "languages.txt").read_text().split("\n\n")[1:]
LANGUAGES = {name: _parse_language(name, lines) for name, *lines in map(str.splitlines, _PARTS)}
