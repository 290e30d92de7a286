"""Detects whether a chat turn refers to the past, is a follow-up or ends in a request."""

import re

from .passages import split_sentences
from .terms import extract_words, fold_text
from .traits import Trait, detect_traits

_QUESTION = re.compile(r"[?？]|\b(?:what|remember|remind|recall|told you|mentioned|talked|discussed|said)\b")
_PRONOUNS = r"he|she|him|her|his|hers|they|them|their|er|sie|ihr\w{0,2}|sein\w{0,2}|ella|sus?|она?|его|ее|их"
_BACK_REFERENCE = re.compile(
    rf"\b(?:{_PRONOUNS}|it|its|that|those|there|then|das|dort|eso|alli|это|там)\b|[他她它彼那呢]|そ[のれこ]"
    r"|^\W*(?:and|but|also|what about|how about|what else|und|y|а|и)\b"
)
_MAX_FOLLOW_UP_WORDS, _SHORT_CHARACTERS, _MAX_FOLLOW_UP_CHARACTERS = 3, 12, 200
# In UTF-8 bytes: how much other text dilutes a question, and how much must precede a sentence that is not one.
_MIN_BYTES_BESIDE_QUESTION, _MIN_BYTES_BESIDE_STATEMENT = 60, 150
_MAX_REQUEST_BYTES, _MAX_CLAUSES_BYTES = 200, 90
_CLAUSE_END = re.compile(r"[,;:]\s|[，；：、]")


def refers_to_past(text: str) -> bool:
    """Return whether a date in `text` is a search period. In a statement it only dates an event."""
    folded = fold_text(text)
    return bool(_QUESTION.search(folded) or not detect_traits(text) & (Trait.OPENS_ON_SELF | Trait.TELLS_EVENT))


def find_final_request(text: str) -> str:
    """Return the last question of a rambling `text`, or else its last sentence. Return "" if it does not ramble."""
    sentences = [sentence.strip(' *"“”') for sentence in split_sentences(text[-2000:])] or [""]
    questions = [sentence for sentence in sentences[-3:] if sentence.endswith(("?", "？", "؟"))]
    request = (questions or sentences)[-1]
    if len(request.encode()) > _MAX_REQUEST_BYTES:  # A run-on sentence.
        tail = request.encode()[-_MAX_CLAUSES_BYTES:].decode(errors="ignore")
        clauses = _CLAUSE_END.split(tail, maxsplit=1)[-1]
        request = clauses if extract_words(clauses) else tail
    min_bytes = _MIN_BYTES_BESIDE_QUESTION if questions else _MIN_BYTES_BESIDE_STATEMENT
    is_diluted = len(text.encode()) - len(request.encode()) >= min_bytes
    return request if is_diluted and extract_words(request) else ""


def is_follow_up(text: str) -> bool:
    """Return whether `text` refers to earlier turns, as "and her sister?" does, and is too short to search alone."""
    if len(text) > _MAX_FOLLOW_UP_CHARACTERS:
        return False
    is_short = len(text) <= _SHORT_CHARACTERS or len(extract_words(text)) <= _MAX_FOLLOW_UP_WORDS
    return is_short and bool(_BACK_REFERENCE.search(fold_text(text)))
