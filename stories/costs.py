"""Record the model costs of a story, and estimate the cost of its missing ledger entries."""

from contextvars import ContextVar
from decimal import Decimal
from math import ceil
from typing import Any

from django.db.models import Count, QuerySet, Sum
from django.db.models.signals import post_save
from django.dispatch import receiver

from memoryproject.llm.models import Usage
from memoryproject.llm.routing import resolve_model

from .models import Chapter, Charge, ChargeKind, Step, Story

TOKENS_PER_WORD = 1.4
# Estimated tokens per call, excluding the chapter: instructions, schema, cast, codex and threads in; an entry out.
LEDGER_INPUT_TOKENS, LEDGER_OUTPUT_TOKENS = 6000, 3000

# The (story id, step) that each new `Usage` row is charged to.
charge_target: ContextVar[tuple[int, str] | None] = ContextVar("charge_target", default=None)


@receiver(post_save, sender=Usage)
def _create_charge(instance: Usage, created: bool, **_: Any) -> None:
    # Use a signal because a failed or cancelled call is billed but returns no usage to its step.
    if created and (target := charge_target.get()) and Story.objects.filter(pk=target[0]).exists():
        Charge.objects.create(story_id=target[0], step=target[1], cost=instance.cost)


def summarize_charges(charges: QuerySet[Charge]) -> dict[str, Any]:
    rows = {row["step"]: row for row in charges.values("step").annotate(calls=Count("id"), dollars=Sum("cost"))}
    steps = [
        rows[step] | {"dollars": float(rows[step]["dollars"])}
        for step in Step.values + ChargeKind.values
        if step in rows
    ]
    return {"dollars": sum(step["dollars"] for step in steps), "steps": steps}


def estimate_ledger_cost(story: Story) -> dict[str, Any]:
    return _estimate_reading_cost(story.chapters.without_ledger())


def estimate_codex_cost(story: Story) -> dict[str, Any]:
    return _estimate_reading_cost(story.chapters.without_codex())


def _estimate_reading_cost(chapters: QuerySet[Chapter]) -> dict[str, Any]:
    model = resolve_model("fast")
    word_counts = list(chapters.values_list("words", flat=True))
    tokens_per_call = min(model.context_tokens * 0.4, 12_000)
    call_count = sum(ceil(word_count * TOKENS_PER_WORD / tokens_per_call) for word_count in word_counts)
    input_tokens = round(sum(word_counts) * TOKENS_PER_WORD) + call_count * LEDGER_INPUT_TOKENS
    cost: Decimal = model.compute_cost(input_tokens, call_count * LEDGER_OUTPUT_TOKENS)
    return {
        "chapters": len(word_counts),
        "words": sum(word_counts),
        "calls": call_count,
        "model": model.name,
        "host": model.host,
        "dollars": float(cost) if cost or model.is_free or not word_counts else None,
    }


def describe_estimate(estimate: dict[str, Any]) -> str:
    dollars = estimate["dollars"]
    cost = "an unknown cost" if dollars is None else f"an estimated cost of ${max(dollars, 0.01 if dollars else 0):.2f}"
    return f"{estimate['model']} would read {estimate['words']:,} words, at {cost}."
