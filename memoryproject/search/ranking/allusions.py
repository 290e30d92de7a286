"""Selects the sentences of a long message that refer to something earlier, when the rest only describes the scene."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..text.terms import fold_text
from .postings import Postings

_PAST_REFERENCE = re.compile(
    r"\b(?:rememb\w+|recall\w*|remind\w*|forg[eo]t\w*|memor\w+|ago|once|again|still|old|by now|last|back (?:when|then)"
    r"|that (?:day|night|time)|you (?:\w+ed|said|told|gave|swore|made|took|left)|promised?|was|were|had|did"
    r"|erinner\w+|damals|vergessen|recuerd\w+|olvid\w+|aquel\w*|помн\w+|забы\w+|тогда)\b|覚え|あの[時日]|记得|当时|忘"
)
_NAME_OR_QUESTION = re.compile(r"[a-z,] [A-Z][a-z]|[?？]")


def select_allusions(postings_by_sentence: Mapping[str, Sequence[Postings]], max_count: int) -> list[str]:
    """Return up to `max_count` sentences, best first. Each sentence maps to the postings of its words."""
    scores = {sentence: _score_sentence(sentence, postings) for sentence, postings in postings_by_sentence.items()}
    best_sentences = sorted(scores, key=lambda sentence: -scores[sentence])[:max_count]
    return [sentence for sentence in best_sentences if scores[sentence]]


def _score_sentence(sentence: str, postings: Sequence[Postings]) -> float:
    """Score the largest overlap with one passage. The IDF is squared, so a rare word outweighs several common ones."""
    if not any(word.packed for word in postings):
        return 0
    ids = np.concatenate([word.ids for word in postings])
    weights = np.repeat([word.idf**2 for word in postings], [len(word.ids) for word in postings])
    overlap = np.bincount(np.unique(ids, return_inverse=True)[1], weights).max() ** 0.5
    boost = bool(_PAST_REFERENCE.search(fold_text(sentence))) + 0.5 * bool(_NAME_OR_QUESTION.search(sentence))
    return overlap * (1 + boost)
