"""Convert the reader's checkpoint feedback to instructions for the next chapter."""

from collections.abc import Iterable, Sequence
from statistics import mean, mode

from .models import Feedback

PACING_INSTRUCTIONS = {
    "slow": "The story has felt slow: get to each scene's turn sooner, and cut what only sets the mood.",
    "right": "The pace is right.",
    "fast": "The story has felt rushed: stay longer in the scenes that matter.",
}
TONE_INSTRUCTIONS = {
    "dark": "It has felt too dark: let in warmth, relief and humour.",
    "right": "The tone is right.",
    "light": "It has felt too light: let choices cost more, and joke less.",
}


def format_preferences(history: Sequence[Feedback]) -> str:
    """Summarize all checkpoints in `history`, which is oldest first. The later rating wins a tie."""
    pacing = _get_most_common(feedback.pacing for feedback in reversed(history))
    tone = _get_most_common(feedback.tone for feedback in reversed(history))
    connections = [feedback.connection for feedback in history if feedback.connection]
    lines = [
        (instructions := _format_instructions(pacing, tone)) and f"Over all checkpoints: {instructions}",
        f"Connection to the characters averages {mean(connections):.1f} of 5." if connections else "",
        *(f"After chapter {item.chapter.number}: {item.note}" for item in reversed(history[:-1]) if item.note),
    ]
    return "\n".join(filter(None, lines))


def format_course_correction(history: Sequence[Feedback]) -> str:
    """Return the instructions from the latest checkpoint in `history`."""
    if not history:
        return ""
    latest = history[-1]
    lines = [f"After chapter {latest.chapter.number}: {_format_instructions(latest.pacing, latest.tone)}".strip()]
    if latest.connection and latest.connection <= 3:
        lines.append("The characters feel distant: show more of what they want and fear, and let them be vulnerable.")
    if latest.note:
        lines.append(f"The reader asks: {latest.note}")
    return "\n".join(lines)


def _get_most_common(ratings: Iterable[str]) -> str:
    return mode([rating for rating in ratings if rating] or [""])


def _format_instructions(pacing: str, tone: str) -> str:
    return f"{PACING_INSTRUCTIONS.get(pacing, '')} {TONE_INSTRUCTIONS.get(tone, '')}".strip()
