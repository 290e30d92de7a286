"""Converts a model's raw output to the text of a reply."""

from collections.abc import Callable

import regex

_NEEDS_NO_SPACE = regex.compile(r"[\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3000-\u303f\uff00-\uffef]")
_CLOSING_PUNCTUATION = ".,;:!?)]}…”’"


class ReplyText:
    """The text of a reply that continues `prefix`. The output of each round of a tool loop starts a new paragraph."""

    def __init__(self, prefix: str, speaker_name: str, on_delta: Callable[[], None]) -> None:
        self.prefix, self.speaker_name, self.on_delta = prefix, speaker_name, on_delta
        self.separator: str | None = None  # None until a round has ended with text.
        self.round_output = ""

    def append_delta(self, delta: str) -> None:
        self.round_output += delta
        self.on_delta()

    def end_round(self) -> None:
        text = self.build_text()
        if text != self.prefix:
            trailing_newline_count = len(text) - len(text.rstrip("\n"))
            self.prefix, self.separator = text, "\n" * (2 - trailing_newline_count)
        self.round_output = ""

    def build_text(self, is_final: bool = True) -> str:
        """Until `is_final`, each result is a prefix of the next."""
        if self.separator is None:
            return build_reply_text(self.prefix, self.round_output, self.speaker_name, is_final)
        paragraph = build_reply_text("", self.round_output, self.speaker_name, is_final)
        return self.prefix + (paragraph and self.separator + paragraph)


def build_reply_text(prefix: str, output: str, speaker_name: str, is_final: bool = True) -> str:
    """Append `output` to `prefix`. If `prefix` is empty, strip a leading "`speaker_name`:" label instead.

    Until `is_final`, text that may become that label is withheld, so each result is a prefix of the next.
    """
    if not output:
        return prefix
    if prefix:
        is_unspaced = _NEEDS_NO_SPACE.match(prefix[-1]) or _NEEDS_NO_SPACE.match(output[0])
        return prefix + ("" if is_unspaced or output[0] in _CLOSING_PUNCTUATION else " ") + output
    text, label = output.lstrip(), f"{speaker_name}:"
    if not speaker_name:
        return text
    return "" if label.startswith(text) and not is_final else text.removeprefix(label).lstrip()
