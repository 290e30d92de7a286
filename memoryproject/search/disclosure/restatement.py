"""Whether one short memory says the same as another."""

from .analysis import Analyzer, Sentence, Term
from .evidence import Evidence
from .features import COMMON_SURPRISAL

_MIN_SHARE, _COMPLETE_SHARE = 0.55, 0.85
_MAX_SUBJECT_LENGTH = 3


def is_restatement(text: str, evidence: Evidence, analyzer: Analyzer) -> bool:
    """Return whether `text` has a removed sentence's whole predicate, or most of it and little else."""
    sentences, _ = analyzer.analyze_text(text)
    matches = evidence.find_matches([term for sentence in sentences for term in sentence.terms])
    matched_stems = {match.stem for match in matches.values()}

    def compute_share(terms: list[Term], stems: set[str]) -> float:
        weights = {term.stem: max(0.2, analyzer.get_surprisal(term) - COMMON_SURPRISAL) for term in terms}
        return sum(weight for stem, weight in weights.items() if stem in stems) / (sum(weights.values()) or 1)

    own_stems = {term.stem for term in matches} | {stem for item in evidence.segments for stem in item.retained_stems}
    own_share = max((compute_share(_get_predicate(sentence), own_stems) for sentence in sentences), default=0.0)
    for segment in evidence.segments:
        predicates = [_get_predicate(sentence) for sentence in segment.sentences] or [list(segment.terms.values())]
        for predicate in predicates:
            terms = [term for term in predicate if term.stem in segment.terms]
            share = compute_share(terms, matched_stems)
            if share >= _MIN_SHARE and (own_share >= _MIN_SHARE or (share >= _COMPLETE_SHARE and len(terms) > 1)):
                return True
    return False


def _get_predicate(sentence: Sentence) -> list[Term]:
    """Return the terms after a leading label ("location:") or a named subject ("My sister Anna")."""
    terms, words = sentence.terms, [word.casefold() for word in sentence.words]
    label, separator, _ = sentence.text.partition(": ")
    if separator and len(label.split()) <= _MAX_SUBJECT_LENGTH:
        return [term for term in terms if term.word not in label.casefold()] or terms
    subject_length = 0
    for index, term in enumerate(terms[:_MAX_SUBJECT_LENGTH]):
        if term.word not in words or words.index(term.word) != words.index(terms[0].word) + index:
            break
        if term.is_capitalized:
            subject_length = index + 1
    return terms[subject_length:] or terms
