"""Build prompts that fit the model's context window."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from memoryproject.core.prompts import escape_tags, render_prompt
from memoryproject.llm.catalog import Model
from memoryproject.llm.messages import ModelRequest, PromptMessage
from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens, scale_token_budget

PROMPT_DIRECTORY = Path(__file__).parent
CHAT_MARKUP_TOKENS = 100
TOKENS_PER_WORD = 2
# Template variables that are truncated from the start, because their end matters most.
KEEP_END_VARIABLES = {"previous_chapter", "partial_draft", "recap", "text_before"}
SMALL_CONTEXT_TOKENS = 6000
# The sample length for language detection.
SAMPLE_CHARACTERS = 4000


def has_small_context(model: Model) -> bool:
    return model.context_tokens < SMALL_CONTEXT_TOKENS


def limit_output_tokens(model: Model, requested_tokens: int) -> int:
    return min(requested_tokens, model.context_tokens // 3, model.max_output_tokens or requested_tokens)


def render_check_rules() -> str:
    """Return the instructions that the continuity check and the voice review share."""
    return render_prompt(PROMPT_DIRECTORY / "check_rules.txt")


def build_request(
    model: Model, template_name: str, requested_tokens: int, texts: Mapping[str, str], **fixed_context: Any
) -> tuple[ModelRequest, dict[str, str]]:
    """Return the request and the part of each of `texts` that it includes.

    Short texts are included whole, and long ones share the remaining token budget.
    """
    path, output_tokens = PROMPT_DIRECTORY / f"{template_name}.txt", limit_output_tokens(model, requested_tokens)
    skeleton = render_prompt(path, **fixed_context, **{key: text[:1] for key, text in texts.items()})
    input_tokens = model.context_tokens - output_tokens - CHAT_MARKUP_TOKENS
    token_budget = _compute_token_budget(model, input_tokens, texts) - estimate_tokens(skeleton)
    token_counts = {key: estimate_tokens(escape_tags(text)) for key, text in texts.items()}
    # The text under review gets the largest share of the budget.
    weights = {key: 6 if key in ("chapter", "selection") else 1 for key in texts}
    fitted_texts = {}
    for key in sorted(texts, key=lambda key: token_counts[key] / weights[key]):
        remaining_weight = sum(weights[other] for other in texts if other not in fitted_texts)
        allotted_tokens = max(token_budget, 0) * weights[key] // remaining_weight
        fitted_texts[key] = texts[key]
        if token_counts[key] > allotted_tokens:
            fitted_texts[key] = truncate_text(texts[key], allotted_tokens, from_end=key in KEEP_END_VARIABLES)
        token_budget -= estimate_tokens(escape_tags(fitted_texts[key]))
    samplers = {"temperature": 0.7, "repetition_penalty": 1.15} if model.needs_tuned_samplers else {}
    prompt = render_prompt(path, **fixed_context, **fitted_texts)
    return ModelRequest([PromptMessage("user", prompt)], output_tokens, samplers), fitted_texts


def separate_task(model: Model, request: ModelRequest) -> ModelRequest:
    """For a small model, move the prompt's last paragraph to its own turn. Otherwise it continues the notes."""
    if not has_small_context(model):
        return request
    notes, _, task = request.messages[0].text.rpartition("\n\n")
    parts = [
        PromptMessage("user", notes),
        PromptMessage("assistant", "I have read the notes."),
        PromptMessage("user", task),
    ]
    return replace(request, messages=parts)


def _compute_token_budget(model: Model, tokens: int, texts: Mapping[str, str]) -> int:
    """Return the smallest budget over `texts`, so that English notes do not mask a chapter in another language."""
    samples = [text[:SAMPLE_CHARACTERS] for text in texts.values()]
    long_samples = [[sample] for sample in samples if len(sample) > SAMPLE_CHARACTERS / 4]
    return min(scale_token_budget(model, tokens, sample_group) for sample_group in [samples, *long_samples])


def truncate_text(text: str, max_tokens: int, from_end: bool = False) -> str:
    """Truncate `text` to `max_tokens`, at a line break if that keeps more than half of the result."""
    if from_end:
        return truncate_text(text[::-1], max_tokens)[::-1]
    prefix = clip_to_tokens(text, max_tokens)
    # Escaping expands each "<" to four characters.
    prefix = clip_to_tokens(prefix, max_tokens - min(2 * prefix.count("<"), max_tokens * 2 // 3))
    if len(prefix) == len(text):
        return text
    whole_lines = prefix[: prefix.rfind("\n") + 1]
    return whole_lines if len(whole_lines) > len(prefix) / 2 else prefix
