"""Lays out the parts of a prompt. Only `load_lore_index` queries the database."""

from .context import ChatLine, PromptContext
from .layout import PromptBlock, PromptLayout, build_layout
from .lore import ActivatedEntry
from .lore_index import LoreIndex, load_lore_index
from .macros import expand_macros, expand_name_macros, render_greetings, render_group_nudge

__all__ = [
    "ActivatedEntry",
    "ChatLine",
    "LoreIndex",
    "PromptBlock",
    "PromptContext",
    "PromptLayout",
    "build_layout",
    "expand_macros",
    "expand_name_macros",
    "load_lore_index",
    "render_greetings",
    "render_group_nudge",
]
