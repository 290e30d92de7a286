"""The request for one turn's facts: its instructions, examples and answer model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from memoryproject.core.prompts import render_prompt
from memoryproject.llm.messages import PromptMessage

PROMPTS = Path(__file__).with_name("prompts")
_EXAMPLE_DAY = date(2024, 5, 14)


class Candidate(BaseModel):
    quote: str
    content: str
    type: Literal["fact", "preference", "event", "relationship", "promise", "plan"]
    date: str | None = None
    until: str | None = None
    tags: list[str]
    importance: float
    uses_context: bool = False
    secret: bool = False


class Facts(BaseModel):
    facts: list[Candidate]


@dataclass(frozen=True)
class TurnLine:
    by_user: bool
    name: str
    text: str
    sent_on: date
    by_character: bool = False

    @property
    def formatted_date(self) -> str:
        return self.sent_on.strftime("%A %Y-%m-%d")


def render_turn(lines: Sequence[TurnLine], context: Sequence[TurnLine] = ()) -> PromptMessage:
    earlier = f"<context>\n{render_prompt(PROMPTS / 'turn.txt', lines=context)}\n</context>\n" if context else ""
    return PromptMessage("user", earlier + render_prompt(PROMPTS / "turn.txt", lines=lines))


def build_instructions() -> list[PromptMessage]:
    *parts, last = [
        PromptMessage("system", render_prompt(PROMPTS / "extract.txt")),
        *_build_example(
            "Which glue holds on glass? I've restored old lamps for a living since 2019. I'll order some by Friday.",
            _build_candidate(
                "restored old lamps for a living", "The user restores old lamps for a living.", "fact", "work job", 0.8
            )
            | {"date": "2019"},
            _build_candidate("I'll order some by Friday", "The user will order glass glue.", "plan", "shopping", 0.3)
            | {"date": "2024-05-17"},
        ),
        *_build_example("I need a synonym for quick. If I were a poet I'd know one."),
        *_build_example(
            "Nein, 81. Das war gestern.",
            _build_candidate("Nein, 81", "Ruben, der Onkel des Nutzers, wurde 81.", "event", "family birthday", 0.6)
            | {"date": "2024-05-13", "uses_context": True},
            question="Dein Onkel Ruben ist also 80 geworden?",
        ),
    ]
    return [*parts, last._replace(cache=True)]


def _build_candidate(quote: str, content: str, kind: str, tags: str, importance: float) -> dict[str, Any]:
    return {"quote": quote, "content": content, "type": kind, "tags": tags.split(), "importance": importance}


def _build_example(user_text: str, *candidates: dict[str, Any], question: str = "") -> list[PromptMessage]:
    context = [TurnLine(False, "", question, _EXAMPLE_DAY)] if question else []
    return [
        render_turn([TurnLine(True, "", user_text, _EXAMPLE_DAY)], context),
        PromptMessage("assistant", Facts.model_validate({"facts": candidates}).model_dump_json()),
    ]
