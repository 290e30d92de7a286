"""Builds a reply's prompt within the model's context size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from django.conf import settings

from characters import prompting
from characters.prompting import PromptBlock, PromptLayout
from memoryproject.core.errors import ApplicationError
from memoryproject.core.prompts import render_prompt
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.routing import Model
from memoryproject.llm.tokens import scale_token_budget

from ..memory import RetrievalContext, get_memory_sources
from ..models import Message
from . import cache, history
from .chat_context import ChatContext, diff_variables, load_variables
from .history import clip_to_last_tokens, estimate_message_tokens
from .report import describe_cuts, describe_lore
from .request import PromptRequest
from .retrieval import MemorySourceResult, compute_slot_budgets, retrieve_memories
from .sections import DATE_KIND, Section, arrange_sections, build_outline, build_section, describe_today
from .tools import plan_tools
from .window import HistoryMessage, choose_window, plan_next_start, sum_tokens, take_until_overflow

PROMPT_DIRECTORY = Path(__file__).parents[1] / "prompts"
MIN_HISTORY_TOKENS = 300
RESTATED_MESSAGE_TOKENS = 100
# At llama.cpp's default temperature of 0.8, a very small model ignores the memories in its prompt.
TUNED_SAMPLERS = {"temperature": 0.4}


@dataclass(frozen=True)
class Prompt:
    model: Model
    request: ModelRequest
    sections: list[Section]
    budget: int
    window_start: int
    history: list[HistoryMessage]
    memory_results: list[MemorySourceResult]
    cuts: list[str]
    cache_notes: list[str]
    layout: PromptLayout
    variables: dict[str, str] | None
    generation: dict[str, Any]  # For `Version.generation`: references and numbers, never text.
    retrieval_context: RetrievalContext | None  # None if memory is off.

    @property
    def tokens(self) -> int:
        return sum(section.tokens for section in self.sections)

    @property
    def lore(self) -> list[str]:
        return [describe_lore(entry) for entry in self.layout.lore]


def build_prompt(request: PromptRequest) -> Prompt:
    chat_context, speaker = request.chat_context, request.speaker
    conversation, model, memory_sources = chat_context.conversation, chat_context.model, get_memory_sources()
    context_tokens, reply_tokens = _get_token_limits(chat_context)
    budget = context_tokens - reply_tokens
    witnessed_messages = conversation.filter_history_for(speaker, request.position).witnessed_by_all(
        request.required_witnesses
    )
    # The count includes blank messages, because excluding them would read every version.
    message_count = witnessed_messages.count()
    newest_first = history.load_newest_first(chat_context, speaker, witnessed_messages)
    messages = take_until_overflow(newest_first, budget, conversation.window_start)
    previous_generation = history.get_previous_generation(witnessed_messages, speaker)

    lore_index = prompting.load_lore_index(conversation.owner_id, speaker, chat_context.list_lorebook_ids())
    prompt_context = replace(
        chat_context.build_prompt_context(speaker),
        lines=[prompting.ChatLine(message.name, message.content) for message in messages[-lore_index.depth :]],
        message_count=message_count,
        turn_seed=f"{conversation.pk} {request.position} {request.version_id}",
        variables=load_variables(witnessed_messages),
        context_tokens=context_tokens,
        timed_effects=previous_generation.get("timed", {}),
    )
    layout = prompting.build_layout(prompt_context, lore_index, [source.name for source in memory_sources])
    if conversation.project and conversation.project.instructions:
        layout = _add_project_instructions(layout, conversation.project.instructions)
    closing = _build_closing_sections(request, prompt_context, messages, budget // 4)
    fixed_tokens = sum(
        estimate_message_tokens(block.text) for block in layout.render_blocks({}) if not block.is_example
    )
    date_section = build_section(DATE_KIND, "system", describe_today(conversation.owner), DATE_KIND)
    fixed_tokens += sum(section.tokens for section in [date_section, *closing])
    if budget - fixed_tokens < MIN_HISTORY_TOKENS:
        raise ApplicationError(
            f"The character, lore and instructions take {fixed_tokens:,} tokens, and {model.name} has room for "
            f"{budget:,} with this preset. Shorten them, raise the context size, or connect a larger model.",
            code="prompt_too_long",
        )

    texts = (message.text for message in messages)
    tool_plan = plan_tools(request, budget - fixed_tokens)
    fixed_tokens += tool_plan.reserved_tokens
    free_tokens = max(scale_token_budget(model, budget - fixed_tokens, texts), MIN_HISTORY_TOKENS)
    memory_budgets = compute_slot_budgets(memory_sources, free_tokens)
    history_budget = free_tokens - sum(memory_budgets.values()) - model.needs_question_last * RESTATED_MESSAGE_TOKENS
    is_clipped = bool(messages) and messages[-1].tokens > history_budget
    if is_clipped:
        messages[-1] = history.truncate_middle(messages[-1], history_budget)
    planned_start = previous_generation.get("next_start", 0)
    window = choose_window(messages, conversation.window_start, history_budget, planned_start)
    omitted_count = message_count - len(window) if is_clipped or len(window) < len(messages) else 0
    window_start = window[0].position if omitted_count else 0

    results, retrieval_context = [], None
    if uses_memory := request.options.is_enabled_for(conversation):
        contents = [message.content for message in window]
        retrieval_context = request.build_retrieval_context(contents, window_start, frozenset(layout.placed))
        results = retrieve_memories(memory_sources, retrieval_context, memory_budgets)
    all_blocks = layout.render_blocks({result.source.name: result.text for result in results})
    blocks = _drop_excess_examples(all_blocks, 0 if omitted_count else history_budget - sum_tokens(window))
    memory_sections: dict[str, list[Section]] = {"system": [date_section], "turn": []}
    for result in results:
        if result.text and (source := result.source).name not in layout.placed:
            memory_sections[source.slot].append(build_section(source.title, "system", result.text, source.title))
    if model.needs_question_last and memory_sections["turn"] and not closing:
        closing = [_build_restated_section(window[-1])]
    sections = [*arrange_sections(blocks, window, memory_sections["system"], memory_sections["turn"]), *closing]

    other_names = (
        [prompt_context.char, *prompt_context.other_member_names]
        if request.is_impersonation
        else prompt_context.other_member_names
    )
    stop_sequences = [*layout.stop, *(f"\n{name}:" for name in other_names)]
    default_samplers = TUNED_SAMPLERS if model.needs_tuned_samplers else {}
    samplers = default_samplers | (chat_context.preset.samplers if chat_context.preset else {})
    parts = [PromptMessage(section.role, section.text, section.cache) for section in sections]  # type: ignore[arg-type]
    return Prompt(
        model=model,
        request=ModelRequest(parts, reply_tokens, samplers, stop_sequences, tools=tool_plan.definitions),
        sections=sections,
        budget=budget,
        window_start=window_start,
        history=window,
        memory_results=results,
        cuts=[*describe_cuts(omitted_count, is_clipped, len(all_blocks) - len(blocks), results), *layout.warnings],
        cache_notes=cache.describe_cache_misses(sections, blocks, previous_generation.get("cache")),
        layout=layout,
        retrieval_context=retrieval_context,
        variables=diff_variables(prompt_context.variables, layout.variables),
        generation={
            "model": model.name,
            "memory": uses_memory,
            "memories": [[result.source.name, memory.ref] for result in results for memory in result.memories],
            "left_out": [result.source.title for result in results if result.failure],
            "clipped": is_clipped,
            "outline": build_outline(sections),
            "cache": cache.build_fingerprint(sections),
            "timed": layout.timed_effects,
            "next_start": plan_next_start(window, history_budget, planned_start),
        },
    )


def _add_project_instructions(layout: PromptLayout, instructions: str) -> PromptLayout:
    """Insert `instructions` at the end of the opening blocks that do not change between turns, which are cached."""
    blocks = layout.block_templates
    stable_blocks = takewhile(
        lambda block: block.placement == "before" and not (block.is_volatile or block.is_example), blocks
    )
    index, block = len(list(stable_blocks)), PromptBlock("Project instructions", "system", instructions, "before")
    return replace(layout, block_templates=[*blocks[:index], block, *blocks[index:]])


def _get_token_limits(chat_context: ChatContext) -> tuple[int, int]:
    """Return the context size and the maximum reply length."""
    preset, model = chat_context.preset, chat_context.model
    context_tokens = min(model.context_tokens, (preset and preset.context_tokens) or settings.CHAT_CONTEXT_TOKENS)
    if preset and preset.reply_tokens:
        return context_tokens, min(preset.reply_tokens, context_tokens // 2)
    return context_tokens, min(settings.CHAT_REPLY_TOKENS, context_tokens // 6)


def _build_closing_sections(
    request: PromptRequest, context: prompting.PromptContext, messages: Sequence[HistoryMessage], max_prefix_tokens: int
) -> list[Section]:
    """Return the instructions that tell the model who speaks next, if the last message does not imply it."""
    prefix = clip_to_last_tokens(request.prefix, max_prefix_tokens)
    if request.is_impersonation:
        text = _render_impersonation_prompt(context, prefix)
        return [build_section("Request to write for the user", "user", text)]
    if request.prefix:
        return [
            build_section("The reply so far", "assistant", prefix),
            build_section("Request to continue", "user", render_prompt(PROMPT_DIRECTORY / "continue.txt")),
        ]
    if context.other_member_names or not messages or messages[-1].role != Message.Role.USER:
        text = prompting.render_group_nudge(context) or render_prompt(
            PROMPT_DIRECTORY / "next_speaker.txt", name=context.char
        )
        return [build_section("Whose turn", "user", text)]
    return []


def _render_impersonation_prompt(context: prompting.PromptContext, prefix: str) -> str:
    template = context.preset and context.preset.remainder.get("impersonation_prompt")
    text = prompting.expand_macros(context, template)[0].strip() if isinstance(template, str) else ""
    text = text or render_prompt(PROMPT_DIRECTORY / "impersonate.txt", user=context.user, char=context.char)
    if prefix:
        text += "\n\n" + render_prompt(PROMPT_DIRECTORY / "impersonate_prefix.txt", prefix=prefix)
    return text


def _build_restated_section(message: HistoryMessage) -> Section:
    """Repeat `message` after the memories, for a model that replies to whatever it read last."""
    content = clip_to_last_tokens(message.content, RESTATED_MESSAGE_TOKENS - 10)
    return build_section("The message again", "user", render_prompt(PROMPT_DIRECTORY / "restated.txt", message=content))


def _drop_excess_examples(blocks: Sequence[PromptBlock], token_budget: int) -> list[PromptBlock]:
    """Return `blocks` without the example dialogues that exceed `token_budget`."""
    retained_blocks = []
    for block in blocks:
        token_budget -= estimate_message_tokens(block.text) if block.is_example else 0
        if token_budget >= 0 or not block.is_example:
            retained_blocks.append(block)
    return retained_blocks
