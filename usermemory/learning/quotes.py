"""Verifying that a model's quote occurs in a message, and classifying the sentence that contains it."""

import re

from memoryproject.search.text.passages import Span, find_sentence_spans, split_sentences
from memoryproject.search.text.small_talk import classify_small_talk, is_small_talk
from memoryproject.search.text.terms import fold_text
from memoryproject.search.text.traits import Trait, detect_traits

MIN_QUOTE_BYTES = 4
_ACTION = re.compile(r"\*[^*]+\*")
_SPACED_LETTER = r"[^\W\u3040-\u9fff]"
_HYPOTHETICAL = re.compile(
    r"\b(?:if|unless|would(?:n.t)?|could|might|wish|maybe|kidding|joking|wenn|falls|ware|wurde|hatte gern|vielleicht"
    r"|si|ojala|quizas?|если|бы)\b|如果|假如|もし"
)
# Text after a match is fiction, a draft or a quotation.
_FRAMING = re.compile(
    r"\b(?:imagine|suppose|pretend|hypothetical\w*|role-?play|let.s (?:say|play)|translate|proofread|rewrite"
    r"|angenommen|stell dir|ubersetze|imagina\w*|supongamos|traduce|представь|переведи)\b|[:,]\s*[\"“„«]"
)


def find_quote(quote: str, text: str, allow_short: bool = False) -> Span | None:
    """Return the span of `quote` in `text`, or None. Ignore case, spacing and punctuation, which models alter.

    The quote may omit the *actions* that interrupt it. With `allow_short`, a whole word of any length is a quote.
    """
    needle = "".join(_lower_letter(letter) for letter in quote.replace("&lt;", "<") if letter.isalnum())
    if len(needle.encode()) >= MIN_QUOTE_BYTES:
        without_actions = _ACTION.sub(lambda action: " " * len(action[0]), text)
        return _find_letters(needle, text) or _find_letters(needle, without_actions)
    if not (allow_short and needle):
        return None
    letters = r"\W?".join(map(re.escape, needle))
    # Chinese and Japanese put no space around a word.
    match = re.search(rf"(?<!{_SPACED_LETTER}){letters}(?!{_SPACED_LETTER})", text, re.IGNORECASE)
    return match.span() if match else None


def _find_letters(needle: str, text: str) -> Span | None:
    offsets = [offset for offset, letter in enumerate(text) if letter.isalnum()]
    start = "".join(_lower_letter(text[offset]) for offset in offsets).find(needle)
    return None if start < 0 else (offsets[start], offsets[start + len(needle) - 1] + 1)


def quotes_overlap(first: str, second: str) -> bool:
    return bool(find_quote(first, second) or find_quote(second, first))


def _lower_letter(letter: str) -> str:
    return letter.lower()[0]


def get_enclosing_sentences(span: Span, text: str) -> list[str]:
    """Return the sentences of `text` that overlap `span`."""
    return [text[start:end].strip() for start, end in find_sentence_spans(text) if start < span[1] and end > span[0]]


def is_uninformative(text: str) -> bool:
    # "I work nights" and "I love you" also consist only of small-talk words.
    return is_small_talk(text) and Trait.FIRST_PERSON not in detect_traits(text)


def is_factual(sentence: str) -> bool:
    return not _HYPOTHETICAL.search(fold_text(sentence))


def extract_self_statements(text: str) -> list[str]:
    """Return the sentences of `text` that are factual first-person statements, and so can be stored verbatim."""
    statements = []
    for sentence in split_sentences(text):
        folded, sentence_traits = fold_text(sentence), detect_traits(sentence)
        if _FRAMING.search(folded):
            break
        is_assertion = Trait.HAS_QUESTION not in sentence_traits and is_factual(sentence)
        if is_assertion and Trait.FIRST_PERSON in sentence_traits and not classify_small_talk(sentence).is_clear:
            statements.append(sentence)
    return statements
