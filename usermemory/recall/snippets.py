"""Shortens a long passage to the sentences that match the query best."""

from collections.abc import Mapping

from memoryproject.search.text.passages import Span, find_sentence_spans
from memoryproject.search.text.terms import fold_text

from .index.texts import PassageText

# A snippet is the fewest whole sentences that have this many UTF-8 bytes.
MIN_SNIPPET_BYTES = 280
STEM_PREFIX_LENGTH = 5  # A stem may end differently from its word: "happi" for "happy".


def clip_to_snippet(passage: PassageText, weight_by_stem: Mapping[str, float]) -> PassageText:
    """Return the run of sentences that has the greatest weight of stems. The earliest wins a tie."""
    text = passage.text
    if len(text.encode()) < 1.5 * MIN_SNIPPET_BYTES:
        return passage
    sentences, windows = find_sentence_spans(text), []
    for start, _ in sentences:
        stops = (stop for _, stop in sentences if len(text[start:stop].encode()) >= MIN_SNIPPET_BYTES)
        if stop := next(stops, None):
            windows.append((start, stop))

    def compute_weight(window: Span) -> float:
        folded_text = fold_text(text[slice(*window)])
        return sum(weight for stem, weight in weight_by_stem.items() if stem[:STEM_PREFIX_LENGTH] in folded_text)

    start, stop = max(windows, key=compute_weight, default=(0, len(text)))
    return passage._replace(
        text=text[start:stop],
        start=passage.start + start,
        is_whole=passage.is_whole and stop - start == len(text),
        is_last=passage.is_last and stop == len(text),
    )
