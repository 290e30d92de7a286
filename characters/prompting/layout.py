"""Lays out every part of a prompt except the chat history and the text of memories."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from django.conf import settings

from ..models import LoreEntry
from .context import PromptContext
from .lore import ActivatedEntry, LoreScanner
from .lore_index import LoreIndex
from .macros import MacroExpander, split_examples
from .order import EXAMPLES, HISTORY, MARKERS, Prompt, add_missing_prompts, load_builtin_prompts

Position = LoreEntry.Position
Placement = Literal["before", "history", "after"]  # Relative to the chat history.

_PLACEHOLDER_PATTERN = re.compile("\0([^\0]+)\0")
_EMPTY_MEMORY_TEXTS = {"memories": "[None]"}
_OVERRIDE_FIELDS = {"main": "system_prompt", "jailbreak": "post_history_instructions"}
_LORE_MARKERS = {"worldInfoBefore": Position.BEFORE_CHARACTER, "worldInfoAfter": Position.AFTER_CHARACTER}


@dataclass(frozen=True)
class PromptBlock:
    name: str
    role: str
    text: str
    placement: Placement
    depth: int = 0  # For a block in the history: the number of messages that follow it.
    is_example: bool = False  # Example dialogue is dropped, last first, when the history needs the tokens.
    is_volatile: bool = False  # The text may differ next turn, which invalidates the prompt cache from here on.


@dataclass(frozen=True)
class PromptLayout:
    block_templates: list[PromptBlock]  # Their texts contain placeholders for memories.
    lore: list[ActivatedEntry]
    unknown_macros: list[str]
    warnings: list[str]  # These contain no user text.
    timed_effects: dict[str, list[int]]  # Sticky and cooldown state for the next turn.
    variables: dict[str, str]
    stop: list[str]  # The preset's stop strings, with macros expanded.

    @property
    def placed(self) -> set[str]:
        """The names of the memory sources that have a placeholder. The caller positions the other sources."""
        return {name for block in self.block_templates for name in _PLACEHOLDER_PATTERN.findall(block.text)}

    def render_blocks(self, memories: Mapping[str, str]) -> list[PromptBlock]:
        """Return the non-empty blocks in order, with `memories` inserted. Macros in `memories` are not expanded."""

        def get_memory_text(match: re.Match[str]) -> str:
            return memories.get(match[1]) or _EMPTY_MEMORY_TEXTS.get(match[1], "")

        return [
            replace(block, text=text)
            for block in self.block_templates
            if (text := _PLACEHOLDER_PATTERN.sub(get_memory_text, block.text).strip())
        ]


def build_layout(
    context: PromptContext, lore_index: LoreIndex | None = None, memory_names: Collection[str] = ()
) -> PromptLayout:
    """Lay out the prompt for `context`. Each of `memory_names` is a macro that expands to a memory placeholder."""
    expander = MacroExpander(context, memory_names)
    builder = _BlockBuilder(expander, lore_index or LoreIndex())
    blocks, scanner, warnings = builder.build_blocks(), builder.scanner, []
    if scanner.matcher.timed_out:
        limit_ms = settings.MAX_LORE_REGEX_SECONDS * 1000
        warnings.append(f"Some regex keys were skipped: a turn allows them {limit_ms:g} ms in all.")
    stop_templates = context.preset.stop if context.preset else []
    stop = [text for template in stop_templates if (text := MacroExpander(context).expand_text(template))]
    unknown_macros = list(expander.unknown_macros)
    return PromptLayout(
        blocks, scanner.activations, unknown_macros, warnings, scanner.timed_effects, expander.variables, stop
    )


class _BlockBuilder:
    """In these methods, `base` is an empty block that supplies the name, role, placement and depth."""

    def __init__(self, expander: MacroExpander, lore_index: LoreIndex) -> None:
        self.expander, self.context = expander, expander.context
        # With `defer_lore`, lore that varies between turns goes after the history.
        if preset := self.context.preset:
            preset_prompts = [Prompt(**prompt) for prompt in preset.prompts]
            has_lore_marker = any(prompt.identifier in _LORE_MARKERS for prompt in preset_prompts)
            self.prompts, self.cache_friendly = add_missing_prompts(preset_prompts), preset.cache_friendly
            self.defer_lore = self.cache_friendly or not has_lore_marker
        else:
            self.prompts = list(load_builtin_prompts("roleplay" if self.context.speaker else "assistant"))
            self.cache_friendly = self.defer_lore = True
        self.scanner = LoreScanner(lore_index, expander, prioritize_stable=self.defer_lore)
        self.scanner.scan_entries()
        included = [
            activation for activation in self.scanner.activations if not activation.drop_reason and activation.text
        ]
        # Of two entries with the same order, SillyTavern outputs the later one first.
        self.lore = sorted(included, key=lambda activation: (activation.entry.order, -activation.entry.pk))
        self.unplaced_lore = {activation.entry.pk: activation for activation in self.lore}
        expander.render_outlet = self._render_outlet

    def build_blocks(self) -> list[PromptBlock]:
        blocks: list[PromptBlock] = []
        section: Placement = "before"
        for prompt in self.prompts:
            volatile_count = self.expander.volatile_count
            if prompt.enabled:
                placement: Placement = section if prompt.depth is None else "history"
                base = PromptBlock(prompt.name or prompt.identifier, prompt.role, "", placement, prompt.depth or 0)
                for block in self._build_prompt_blocks(prompt, base):
                    has_volatile_macro = volatile_count != self.expander.volatile_count
                    blocks.append(replace(block, is_volatile=block.is_volatile or has_volatile_macro))
                    volatile_count = self.expander.volatile_count
            if prompt.marker and prompt.identifier == HISTORY:
                section = "after"
        blocks += self._build_injected_blocks()
        deferred_lore = list(self._build_deferred_lore())
        for activation in self.unplaced_lore.values():
            activation.drop_reason = "unplaced"
        leading = [block for block in blocks if block.placement == "before"]
        # The preset's own post-history prompts stay last.
        return [
            *(block for block in leading if not (self.cache_friendly and block.is_volatile)),
            *(block for block in blocks if block.placement == "history"),
            *(replace(block, placement="after") for block in leading if self.cache_friendly and block.is_volatile),
            *deferred_lore,
            *(block for block in blocks if block.placement == "after"),
        ]

    def _build_prompt_blocks(self, prompt: Prompt, base: PromptBlock) -> Iterator[PromptBlock]:
        character, identifier, expand = self.context.speaker, prompt.identifier, self.expander.expand_text
        if identifier == EXAMPLES:
            yield from self._build_lore(Position.BEFORE_EXAMPLES, replace(base, name="Lore before the examples"))
            if prompt.marker:
                for example in split_examples(character.mes_example if character else ""):
                    yield replace(base, text=self._apply_template(prompt, expand(example)), is_example=True)
            else:
                text = expand(prompt.content)
                yield replace(base, text=text, is_example="\0" not in text)
            yield from self._build_lore(Position.AFTER_EXAMPLES, replace(base, name="Lore after the examples"))
        elif identifier == HISTORY and prompt.marker:
            yield replace(base, text=expand(self.context.get_group_prompt("new_group_chat_prompt") or prompt.content))
        elif not prompt.marker or identifier not in MARKERS:
            is_overridable = identifier in _OVERRIDE_FIELDS and not prompt.forbid_overrides
            override = getattr(character, _OVERRIDE_FIELDS[identifier], "") if is_overridable else ""
            if override.strip():
                uses_original = re.search(r"\{\{\s*original", override, re.IGNORECASE)
                yield replace(base, text=expand(override, original=expand(prompt.content) if uses_original else ""))
            else:
                yield replace(base, text=expand(prompt.content))
        elif identifier in _LORE_MARKERS:
            for block in self._build_lore(_LORE_MARKERS[identifier], base):
                yield replace(block, text=self._apply_template(prompt, block.text))
        else:
            yield replace(base, text=self._apply_template(prompt, expand("{{" + MARKERS[identifier].macros[0] + "}}")))

    def _apply_template(self, marker: Prompt, text: str) -> str:
        if not text.strip() or not marker.content.strip():
            return text
        template = marker.content if "{{slot}}" in marker.content.lower() else marker.content + "\n{{slot}}"
        return self.expander.expand_text(template, slot=text.strip())

    def _build_injected_blocks(self) -> Iterator[PromptBlock]:
        if character := self.context.speaker:
            text = self.expander.expand_text(character.depth_prompt)
            yield PromptBlock(
                "Character's note", character.depth_prompt_role, text, "history", character.depth_prompt_depth
            )
        note = PromptBlock("Author's note", "system", "", "history", self.context.note_depth)
        yield from self._build_lore(Position.BEFORE_NOTE, replace(note, name="Lore before the author's note"))
        yield replace(note, text=self.expander.expand_text(self.context.note))
        yield from self._build_lore(Position.AFTER_NOTE, replace(note, name="Lore after the author's note"))
        lore_by_depth_and_role: dict[tuple[int, str], list[ActivatedEntry]] = defaultdict(list)
        for activation in self._filter_lore(Position.AT_DEPTH):
            if activation.is_stable or not self.cache_friendly:
                lore_by_depth_and_role[activation.entry.depth, activation.entry.role].append(activation)
        for (depth, role), lore in lore_by_depth_and_role.items():
            yield from self._merge_lore(lore, PromptBlock("Lore in the chat", role, "", "history", depth))

    def _filter_lore(self, position: int) -> list[ActivatedEntry]:
        return [activation for activation in self.lore if activation.entry.position == position]

    def _build_lore(self, position: int, base: PromptBlock) -> Iterator[PromptBlock]:
        stable_only = self.cache_friendly or (self.defer_lore and base.placement == "before")
        lore = [activation for activation in self._filter_lore(position) if activation.is_stable or not stable_only]
        return self._merge_lore(lore, base)

    def _build_deferred_lore(self) -> Iterator[PromptBlock]:
        if self.defer_lore:
            disabled = {_LORE_MARKERS.get(prompt.identifier) for prompt in self.prompts if not prompt.enabled}
            excluded_positions = {*disabled, Position.OUTLET}
            lore = [
                activation
                for activation in self.unplaced_lore.values()
                if activation.entry.position not in excluded_positions
            ]
            for block in self._merge_lore(lore, PromptBlock("Lore for this turn", "system", "", "after")):
                yield replace(block, text="Background that bears on this turn:\n" + block.text)

    def _render_outlet(self, name: str) -> str:
        lore = [
            activation for activation in self._filter_lore(Position.OUTLET) if activation.entry.outlet.strip() == name
        ]
        return self._consume_lore(lore)

    def _merge_lore(self, lore: list[ActivatedEntry], base: PromptBlock) -> Iterator[PromptBlock]:
        if lore:
            yield replace(
                base, text=self._consume_lore(lore), is_volatile=not all(activation.is_stable for activation in lore)
            )

    def _consume_lore(self, lore: list[ActivatedEntry]) -> str:
        """Mark `lore` as placed and return its joined text."""
        for activation in lore:
            self.unplaced_lore.pop(activation.entry.pk, None)
        return "\n".join(activation.text for activation in lore)
