"""Selecting which of the user's statements to keep: the only task given to a small model.

On a larger task it hallucinates, or loops until the token limit. The schema's length limits prevent the loop.
"""

from typing import Literal

from pydantic import BaseModel, Field

from memoryproject.core.prompts import escape_tags
from memoryproject.llm.messages import PromptMessage
from memoryproject.search.text.passages import split_sentences

from .claims import parse_claim
from .client import ExtractionClient
from .quotes import is_uninformative

TASK = "Copy each part of the message that tells something lasting about the life of its writer. Often there is none."
EXAMPLES = {
    "I restore old lamps for a living. I can't stand the smell of epoxy.": [
        ("I restore old lamps", "fact"),
        ("I can't stand the smell of epoxy", "preference"),
    ],
    "I need a synonym for quick.": [],
    "Mein Onkel Ruben ist gestern 80 geworden.": [("Mein Onkel Ruben ist gestern 80", "event")],
    "I don't understand the last step.": [],
}


class Pick(BaseModel):
    quote: str = Field(max_length=80)
    type: Literal["fact", "preference", "event"]


class Picks(BaseModel):
    picks: list[Pick] = Field(max_length=3)


def select_quotes(client: ExtractionClient, statements: str) -> list[Pick]:
    if is_uninformative(statements):
        return []
    parts = [PromptMessage("system", TASK)]
    for text, picks in EXAMPLES.items():
        output = Picks.model_validate({"picks": [{"quote": quote, "type": kind} for quote, kind in picks]})
        parts += [PromptMessage("user", text), PromptMessage("assistant", output.model_dump_json())]
    selected = client.generate_output(
        [*parts, PromptMessage("user", escape_tags(statements))], Picks, max_tokens=400
    ).picks
    # Keep a claim such as a name, home or job even if the model did not select it.
    claims = [
        Pick(quote=sentence[:80], type="fact") for sentence in split_sentences(statements) if parse_claim(sentence)
    ]
    return claims + selected
