"""Normalization of prompt messages to the strictly alternating turns that every server accepts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from memoryproject.core.text import sanitize_text

from ..messages import ContentPart, PromptMessage, TextPart, ToolResultPart

MAX_BREAKPOINTS = 4


class Block(NamedTuple):
    role: str
    part: ContentPart
    has_breakpoint: bool = False


OPENING_BLOCK = Block("user", TextPart("[The conversation begins.]"))
CONTINUE_BLOCK = Block("user", TextPart("[Continue.]"))


def group_into_turns(messages: Sequence[PromptMessage]) -> list[tuple[str, list[Block]]]:
    """Return (role, blocks) pairs: an optional system turn, then alternating turns that start and end with a user's.

    Blocks are never merged, so appending messages leaves the cached prefix unchanged. Only tool results are moved.
    """
    system_blocks: list[Block] = []
    dialogue_blocks: list[Block] = []
    for block in _limit_breakpoints(_split_into_blocks(messages)):
        if block.role != "system":
            dialogue_blocks.append(block)
        elif dialogue_blocks or not isinstance(block.part, TextPart):
            dialogue_blocks.append(block._replace(role="user"))
        else:
            system_blocks.append(block)
    if not dialogue_blocks or dialogue_blocks[0].role == "assistant":
        dialogue_blocks.insert(0, OPENING_BLOCK)
    if dialogue_blocks[-1].role == "assistant":
        dialogue_blocks.append(CONTINUE_BLOCK)
    # Both protocols require tool results directly after the turn that made the calls.
    return [
        (role, sorted(blocks, key=lambda block: not isinstance(block.part, ToolResultPart)))
        for role, blocks in groupby(system_blocks + dialogue_blocks, lambda block: block.role)
    ]


def close_with_user_turn(messages: Sequence[PromptMessage]) -> Sequence[PromptMessage]:
    """Return `messages` with the closing turn that `group_into_turns` would add, so that a response can follow it."""
    last_message = next((message for message in reversed(messages) if message.text.strip()), None)
    if last_message and last_message.role == "assistant":
        return [*messages, PromptMessage("user", content_parts=[CONTINUE_BLOCK.part])]
    return messages


def _split_into_blocks(messages: Sequence[PromptMessage]) -> list[Block]:
    """Return one sanitized block for each part except blank text. A breakpoint goes on the last block so far."""
    blocks = []
    for message in messages:
        for part in (*message.content_parts, TextPart(message.text)):
            if isinstance(part, TextPart | ToolResultPart) and (text := sanitize_text(part.text)) != part.text:
                part = replace(part, text=text)
            if not isinstance(part, TextPart) or part.text.strip():
                blocks.append(Block(message.role, part))
        if message.cache and blocks:
            blocks[-1] = blocks[-1]._replace(has_breakpoint=True)
    return blocks


def _limit_breakpoints(blocks: list[Block]) -> list[Block]:
    # Keep the first breakpoint, which stays valid when history is trimmed, and the last ones, which cache the most.
    breakpoint_indexes = [index for index, block in enumerate(blocks) if block.has_breakpoint]
    for index in breakpoint_indexes[1 : 1 - MAX_BREAKPOINTS]:
        blocks[index] = blocks[index]._replace(has_breakpoint=False)
    return blocks
