"""Expands the {{macros}} of SillyTavern cards and presets."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from random import Random

from django.conf import settings
from django.utils.dateformat import format as format_date

from memoryproject.core.errors import ApplicationError

from .context import PromptContext

_BRACES_PATTERN = re.compile(r"\{\{(?!\{)|\}\}")
_CALL_PATTERN = re.compile(r"\s*(\w+)\s*(::|:|)(.*)", re.DOTALL)
_LEGACY_MACRO_PATTERN = re.compile(r"<(user|bot|char)>", re.IGNORECASE)
_NAME_MACRO_PATTERN = re.compile(r"\{\{(?:(user)|char)\}\}", re.IGNORECASE)
_DICE_PATTERN = re.compile(r"(?:(\d{0,3})d)?([1-9]\d{0,8})([+-]\d{1,9})?", re.IGNORECASE)
_EXAMPLE_SEPARATOR_PATTERN = re.compile(r"<START>", re.IGNORECASE)
_TRIM = "\ud800"  # Sentinel for {{trim}}. Stored text never contains a lone surrogate.

_CARD_FIELD_BY_MACRO = {
    "description": "description",
    "personality": "personality",
    "scenario": "scenario",
    "mesexamples": "mes_example",
    "mesexamplesraw": "mes_example",
    "dialogue_examples": "mes_example",
    "charprompt": "system_prompt",
    "charjailbreak": "post_history_instructions",
    "charinstruction": "post_history_instructions",
    "chardepthprompt": "depth_prompt",
    "charversion": "character_version",
}
_DATE_FORMAT_BY_MACRO = {"time": "g:i A", "date": "F j, Y", "weekday": "l", "isotime": "H:i", "isodate": "Y-m-d"}


def _build_placeholder(name: str) -> str:
    """Return the placeholder for a memory source. Stored text cannot contain one, since Postgres rejects NUL."""
    return f"\0{name}\0"


def split_examples(text: str) -> list[str]:
    return [example.strip() for example in _EXAMPLE_SEPARATOR_PATTERN.split(text) if example.strip()]


class MacroExpander:
    """Expands the texts of one prompt. Order matters, since one text may set a variable that the next reads."""

    def __init__(self, context: PromptContext, memory_names: Collection[str] = ()) -> None:
        self.context = context
        self.random = Random(f"{context.seed} {context.turn_seed} {context.message_count}")
        self.variables = {name: str(value) for name, value in context.variables.items()}
        self.unknown_macros: dict[str, None] = {}
        self.render_outlet: Callable[[str], str] = lambda name: ""
        # Counts the expansions whose result may differ in the next turn.
        self.volatile_count = 0
        self._stable_variables: set[str] = set()
        self._expanding_fields: set[str] = set()
        self._remaining_characters = settings.MAX_MACRO_CHARACTERS
        group = ", ".join(sorted([context.char, *context.other_member_names]))
        self._constants = {
            **{name.lower(): _build_placeholder(name) for name in memory_names},
            "user": context.user,
            "char": context.char,
            "bot": context.char,
            "group": group,
            "charifnotgroup": group,
            "newline": "\n",
            "noop": "",
            "original": "",
            "trim": _TRIM,
        }

    def expand_text(self, text: str, **literals: str) -> str:
        """Expand `text`. Each of `literals`, such as `original`, replaces its first macro without being expanded."""
        pieces = self._expand_nested(text, literals, 0).replace("\r\n", "\n").split(_TRIM)
        for index in range(1, len(pieces)):
            pieces[index - 1], pieces[index] = pieces[index - 1].rstrip("\n"), pieces[index].lstrip("\n")
        return "".join(pieces)

    def _expand_nested(self, text: str, literals: dict[str, str], depth: int) -> str:
        text = _LEGACY_MACRO_PATTERN.sub(r"{{\1}}", text)
        pieces, offset = [], 0
        for start, end in _find_outermost_macros(text):
            if depth >= settings.MAX_MACRO_DEPTH:
                raise ApplicationError(
                    f"Macros are nested deeper than the limit of {settings.MAX_MACRO_DEPTH} levels.",
                    code="macro_too_deep",
                )
            location = f"{len(text)} {start}"
            pieces += [text[offset:start], self._expand_macro(text[start + 2 : end - 2], location, literals, depth)]
            offset = end
        return "".join([*pieces, text[offset:]])

    def _expand_macro(self, body: str, location: str, literals: dict[str, str], depth: int) -> str:
        if body.lstrip().startswith("//"):
            return ""
        volatile_count = self.volatile_count
        body = self._expand_nested(body, literals, depth + 1)
        value = None
        if call := _CALL_PATTERN.fullmatch(body):
            name, separator, argument = call[1].lower(), call[2], call[3]
            if separator or argument:
                value = self._call_macro(name, argument, location, is_stable=volatile_count == self.volatile_count)
            else:
                value = literals.pop(name) if name in literals else self._resolve_name(name, depth)
        if value is None:
            value = "{{" + body + "}}"
            self.unknown_macros["{{" + (call[1][:50] if call else "…") + "}}"] = None
        # Without a limit, fields that reference each other repeatedly would grow exponentially.
        self._remaining_characters -= len(value) + 20
        if self._remaining_characters < 0:
            raise ApplicationError(
                f"Macros expand past the limit of {settings.MAX_MACRO_CHARACTERS:,} characters.", code="macro_too_large"
            )
        return value

    def _resolve_name(self, name: str, depth: int) -> str | None:
        context = self.context
        if name in self._constants:
            return self._constants[name]
        if name == "persona":
            return self._expand_field(name, context.persona.description if context.persona else "", depth)
        if field_name := _CARD_FIELD_BY_MACRO.get(name):
            text = self._expand_field(field_name, getattr(context.speaker, field_name, ""), depth)
            return "\n\n".join(split_examples(text)) if name in {"mesexamples", "dialogue_examples"} else text
        if name in _DATE_FORMAT_BY_MACRO:
            return self._mark_volatile(format_date(context.now, _DATE_FORMAT_BY_MACRO[name]))
        if name in {"lastmessage", "lastchatmessage", "lastusermessage", "lastcharmessage"}:
            # Messages store the card's name, not its nickname.
            speaker_name = context.speaker.name if context.speaker else context.char
            author_name = {"lastusermessage": context.user, "lastcharmessage": speaker_name}.get(name)
            texts = [line.text for line in context.lines if author_name in (None, line.name)]
            return self._mark_volatile(texts[-1] if texts else "")
        return None

    def _expand_field(self, name: str, text: str, depth: int) -> str:
        if name in self._expanding_fields:
            return ""
        self._expanding_fields.add(name)
        text = self._expand_nested(text, {}, depth + 1)
        self._expanding_fields.remove(name)
        return text

    def _call_macro(self, name: str, argument: str, location: str, is_stable: bool) -> str | None:
        if name == "random":
            return self._mark_volatile(self.random.choice(_split_choices(argument)))
        if name == "pick":
            seed = f"{self.context.seed} {location} {argument}".replace(_TRIM, "")
            return Random(seed).choice(_split_choices(argument))
        if name == "roll" and (dice := _DICE_PATTERN.fullmatch(argument.replace(" ", ""))):
            rolls = [self.random.randint(1, int(dice[2])) for _ in range(int(dice[1] or 1))]
            self._remaining_characters -= len(rolls)
            return self._mark_volatile(str(sum(rolls) + int(dice[3] or 0)))
        if name == "outlet":
            return self._mark_volatile(self.render_outlet(argument.strip()))
        if name in {"comment", "hidden_key"}:
            return ""
        if name in {"setvar", "getvar", "addvar", "incvar", "decvar"}:
            # Strip the sentinels, which Postgres cannot store with the chat's variables.
            variable, _, value = argument.replace("\0", "").replace(_TRIM, "").partition("::")
            return self._apply_variable_macro(name, variable.strip(), value, is_stable)
        return None

    def _apply_variable_macro(self, operation: str, name: str, value: str, is_stable: bool) -> str:
        if operation == "setvar":
            self.variables[name] = value
        elif operation != "getvar":
            addend = {"incvar": "1", "decvar": "-1"}.get(operation, value)
            self.variables[name] = _add_or_concatenate(self.variables.get(name, ""), addend)
        if operation == "setvar" and is_stable:
            self._stable_variables.add(name)
        elif not is_stable:
            self._stable_variables.discard(name)
        if operation in {"setvar", "addvar"}:
            return ""
        current_value = self.variables.get(name, "")
        return current_value if name in self._stable_variables else self._mark_volatile(current_value)

    def _mark_volatile(self, value: str) -> str:
        self.volatile_count += 1
        return value


def _find_outermost_macros(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) spans of the outermost macros. Unmatched braces are plain text."""
    spans: list[tuple[int, int]] = []
    open_offsets = []
    for brace in _BRACES_PATTERN.finditer(text):
        if brace[0] == "{{":
            open_offsets.append(brace.start())
        elif open_offsets:
            start = open_offsets.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, brace.end()))
    return spans


def _split_choices(argument: str) -> list[str]:
    if "::" in argument:
        return argument.split("::")
    return [choice.strip().replace("\\,", ",") for choice in re.split(r"(?<!\\),", argument)]


def _add_or_concatenate(current_value: str, addend: str) -> str:
    with suppress(ValueError):
        return f"{float(current_value or 0) + float(addend):.15g}"
    return current_value + addend


def expand_macros(context: PromptContext, text: str) -> tuple[str, Mapping[str, str]]:
    """Return `text` with its macros expanded, and the resulting chat variables."""
    expander = MacroExpander(context)
    return expander.expand_text(text), expander.variables


def expand_name_macros(context: PromptContext, text: str) -> str:
    """Expand only {{user}} and {{char}}, whose values are the same in every turn."""
    return _NAME_MACRO_PATTERN.sub(lambda match: context.user if match[1] else context.char, text)


def render_group_nudge(context: PromptContext) -> str:
    """Return the imported preset's instruction that names the next speaker in a group, or ""."""
    return MacroExpander(context).expand_text(context.get_group_prompt("group_nudge_prompt")).strip()


def render_greetings(context: PromptContext) -> list[tuple[str, Mapping[str, str]]]:
    """Return (text, variables) for each of the speaker's greetings. In a group, group-only greetings come first."""
    character = context.speaker
    if character is None:
        return []
    group_greetings = character.group_only_greetings if context.other_member_names else []
    templates = [*group_greetings, character.first_mes, *character.alternate_greetings]
    expanded = [expand_macros(context, greeting) for greeting in templates]
    return [(text.strip(), variables) for text, variables in expanded if text.strip()]
