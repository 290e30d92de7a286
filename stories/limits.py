"""Length limits on the text of requests."""

from memoryproject.core.errors import TooLargeError


def check_length(text: str, max_length: int, subject: str) -> None:
    if len(text) > max_length:
        raise TooLargeError(
            f"{subject} has {len(text):,} characters, and the limit is {max_length:,}.", code="text_too_long"
        )
