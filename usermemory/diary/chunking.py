from collections.abc import Iterable, Iterator

from memoryproject.llm.tokens import clip_to_tokens, estimate_tokens

SEPARATOR = "\n\n"


def split_into_chunks(texts: Iterable[str], max_tokens: int) -> list[str]:
    """Pack `texts` in order into chunks of at most `max_tokens`, splitting only a text that exceeds that size."""
    chunks: list[list[str]] = []
    remaining_tokens = 0
    for piece in (piece for text in texts for piece in _split_text(text, max_tokens)):
        token_count = estimate_tokens(piece)
        if token_count > remaining_tokens:
            chunks.append([])
            remaining_tokens = max_tokens
        chunks[-1].append(piece)
        remaining_tokens -= token_count + estimate_tokens(SEPARATOR)
    return [SEPARATOR.join(chunk) for chunk in chunks]


def _split_text(text: str, max_tokens: int) -> Iterator[str]:
    while text:
        yield (piece := clip_to_tokens(text, max_tokens) or text[0])
        text = text[len(piece) :]
