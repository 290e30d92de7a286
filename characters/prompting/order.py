"""The prompts of a preset, and their default order."""

import re
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

HISTORY = "chatHistory"
EXAMPLES = "dialogueExamples"


@dataclass(frozen=True)
class Prompt:
    """One item of `Preset.prompts`."""

    identifier: str
    name: str = ""
    role: str = "system"
    content: str = ""  # For a marker: a template in which {{slot}} is the inserted text.
    enabled: bool = True
    marker: bool = False
    depth: int | None = None  # If set, the prompt is injected this many messages before the end of the history.
    forbid_overrides: bool = False


class Marker(NamedTuple):
    name: str
    template: str = ""
    macros: tuple[str, ...] = ()  # Macros that insert the same text.


MARKERS = {
    "worldInfoBefore": Marker("Lore before the character"),
    "personaDescription": Marker("Persona", "About {{user}}:\n{{slot}}", ("persona",)),
    "charDescription": Marker("Description", "About {{char}}:\n{{slot}}", ("description",)),
    "charPersonality": Marker("Personality", "{{char}}'s personality:\n{{slot}}", ("personality",)),
    "scenario": Marker("Scenario", "The situation:\n{{slot}}", ("scenario",)),
    "worldInfoAfter": Marker("Lore after the character"),
    EXAMPLES: Marker(
        "Example dialogue",
        "A sample of {{char}}'s voice, which is not part of this story:\n{{slot}}",
        ("dialogue_examples", "mesexamples", "mesexamplesraw"),
    ),
    HISTORY: Marker("Chat history"),
}


@cache
def load_builtin_prompts(name: str) -> tuple[Prompt, ...]:
    """Return the default prompts for `name`, which is "assistant" or "roleplay"."""
    main_prompt = (Path(__file__).parents[1] / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()
    return tuple(add_missing_prompts([Prompt("main", "Main prompt", content=main_prompt)]))


def build_initial_prompts() -> list[dict[str, Any]]:
    """Return the initial value of `Preset.prompts`."""
    return [asdict(prompt) for prompt in load_builtin_prompts("roleplay")]


def add_missing_prompts(prompts: list[Prompt]) -> list[Prompt]:
    """Return `prompts` plus a prompt for each card field that they neither list nor insert with a macro."""
    identifiers = {prompt.identifier for prompt in prompts if prompt.marker or prompt.identifier != HISTORY}
    text = "".join(prompt.content for prompt in prompts if prompt.enabled).lower()
    used_macros = set(re.findall(r"\{\{\s*(\w+)\s*\}\}", text))
    missing_markers = [
        Prompt(identifier, name, content=template, marker=True)
        for identifier, (name, template, macros) in MARKERS.items()
        if identifier not in identifiers and not used_macros.intersection(macros)
    ]
    if "main" not in identifiers and "charprompt" not in used_macros:
        prompts = [Prompt("main", "Main prompt"), *prompts]
    if "jailbreak" not in identifiers and not used_macros & {"charjailbreak", "charinstruction"}:
        prompts = [*prompts, Prompt("jailbreak", "Post-history instructions")]
    insert_index = len(prompts) - 1 if prompts and prompts[-1].identifier == "jailbreak" else len(prompts)
    history_indexes = (index for index, prompt in enumerate(prompts) if prompt.marker and prompt.identifier == HISTORY)
    insert_index = next(history_indexes, insert_index)
    return [*prompts[:insert_index], *missing_markers, *prompts[insert_index:]]
