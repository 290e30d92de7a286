"""An answer is right if it matches every `required` pattern, in any order, and no `forbidden` one.

Patterns are case-insensitive regular expressions. `A unless B` forbids A except in a sentence that also matches B, so
that an answer may mention a former job as former.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .dataset import Question

# The history has no answer to the questions of this kind.
UNANSWERABLE_KIND = "unknown"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


@dataclass(frozen=True)
class Result:
    question: Question
    has_evidence: bool  # The first prompt matches every required pattern.
    answer: str = ""
    error: str = ""
    tool_call_count: int = 0

    @property
    def faults(self) -> list[str]:
        return [self.error] if self.error else find_faults(self.question, self.answer)


def list_missing(question: Question, text: str) -> list[str]:
    return [pattern for pattern in question.required if not re.search(pattern, text, re.IGNORECASE)]


def find_faults(question: Question, answer: str) -> list[str]:
    """Return why `answer` is wrong, which is nothing if it is right."""
    answer = answer.replace("*", "").replace("’", "'")
    faults = [f"lacks {pattern}" for pattern in list_missing(question, answer)]
    for rule in question.forbidden:
        pattern, _, exception = rule.partition(" unless ")
        sentences = [text for text in _SENTENCE_END.split(answer) if re.search(pattern, text, re.IGNORECASE)]
        if any(not (exception and re.search(rf"\b(?:{exception})", text, re.IGNORECASE)) for text in sentences):
            faults.append(f"has {pattern}")
    return faults


def format_report(results: Sequence[Result], has_answers: bool) -> str:
    lines = [f"{'Kind':10} {'Right':>15} {'Evidence in the first prompt':>30} {'Used tools':>12}"]
    for kind in [*dict.fromkeys(result.question.kind for result in results), "all"]:
        group = [result for result in results if kind in ("all", result.question.kind)]
        right = _format_share([not result.faults for result in group if has_answers])
        evidence = _format_share([row.has_evidence for row in group if row.question.kind != UNANSWERABLE_KIND])
        lines.append(f"{kind:10} {right:>15} {evidence:>30} {sum(row.tool_call_count > 0 for row in group):>12}")
    return "\n".join(lines)


def _format_share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)} {sum(outcomes) / len(outcomes):4.0%}" if outcomes else "-"
