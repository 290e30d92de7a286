"""Pattern-based classification of sentences, for models that are too small to do it."""

import re

from memoryproject.search.text.terms import fold_text

_PROPER_NOUN = r"(?-i:[^\W\d_a-zа-яё][\w'-]*(?: [^\W\d_a-zа-яё][\w'-]*){0,2})"
_NOUN_PHRASE = r"(?:(?!(?:and|but|so|who|when|because|und|aber|y|pero)\b)[\w'-]+ ?){1,5}"
# Single-valued attributes of a person.
_SLOT_PATTERNS = {
    "name": rf"(?:my name is|(?:please )?call me|ich hei(?:ß|ss)e|me llamo|меня зовут) ({_PROPER_NOUN})",
    "home": rf"(?:(?:i|we)(?:.ve| have)?(?: now| just)? (?:live in|moved to)|ich wohne(?: jetzt)? in|vivo en"
    rf"|me mudé a|я живу в) ({_PROPER_NOUN})",
    "role": rf"(?:i (?:now )?work as|ich arbeite(?: jetzt)? als|trabajo (?:de|como)) (?:an? )?({_NOUN_PHRASE})",
    "employer": rf"(?:i (?:now )?work (?:at|for)|ich arbeite(?: jetzt)? bei) ({_PROPER_NOUN})",
    "age": r"(?:i.m|i am|ich bin|tengo) (\d{1,3}) (?:years old|jahre alt|años)",
    "favourite": rf"my favou?rite (?P<of>\w+) is (?:now )?({_NOUN_PHRASE})",
}
_PREFIX = r"(?:(?:actually|no|well|now|sorry|oh|hi|hello|ahora)\b[,!]? )*"
_SUFFIX = r"(?: now| these days| last \w+| this \w+| yesterday|, not [\w ]+)?(?: \([\d-]+\))?[.!]*"
_CLAIMS = {slot: re.compile(_PREFIX + claim + _SUFFIX, re.IGNORECASE) for slot, claim in _SLOT_PATTERNS.items()}
_NEGATION = re.compile(r"\b(?:not|no longer|nicht|kein\w{0,2}|ya no|не|do(?:es)?n['’]t)\b")
_FILLER = re.compile(r"\b(?:any ?more|actually|really|now|mehr|do|does|ein\w{0,2}|больше)\b|\([\d-]+\)")
_PROMISE = re.compile(
    r"\b(?:i (?:promise|swear|vow)|you have my word|ich (?:verspreche|schwore)|te (?:lo )?(?:prometo|juro)|обещаю)\b"
)
_PLOT_EVENT = re.compile(
    r"\b(?:die[sd]|kill(?:s|ed)|murder(?:s|ed)|betray(?:s|ed)|marr(?:y|ies|ied)|rescue[sd]|escape[sd]|st(?:eals|ole)"
    r"|captur(?:es|ed)|arrest(?:s|ed)|wound(?:s|ed)|destroy(?:s|ed)|confess(?:es|ed)|discover(?:s|ed)|surrender(?:s|ed)"
    r"|my (?:real name|brother|sister|mother|father|son|daughter|wife|husband))\b"
)
_JOKE_REQUEST = re.compile(r"\b(?:tell|give|know|another|erzahl\w*|cuenta\w*)\b.{0,30}\b(?:joke|pun|witz|chiste)s?\b")


def parse_claim(sentence: str) -> tuple[str, str] | None:
    """Return the (slot, value) that `sentence` states, or None if it does not consist of exactly one claim."""
    for slot, pattern in _CLAIMS.items():
        if match := pattern.fullmatch(sentence):
            *qualifiers, value = match.groups()
            return " ".join([slot, *qualifiers]).lower(), value.strip()
    return None


def is_contradiction(first: str, second: str) -> bool:
    """Return whether two sentences conflict. Only whole sentences match, so hiding one loses no other information."""
    first_claim, second_claim = parse_claim(first), parse_claim(second)
    if first_claim and second_claim and first_claim[0] == second_claim[0]:
        return fold_text(first_claim[1]) not in fold_text(second_claim[1]) and fold_text(
            second_claim[1]
        ) not in fold_text(first_claim[1])
    first, second = fold_text(first), fold_text(second)
    is_one_negated = bool(_NEGATION.search(first)) != bool(_NEGATION.search(second))
    return is_one_negated and _strip_negation(first) == _strip_negation(second)


def _strip_negation(folded_text: str) -> list[str]:
    return re.findall(r"\w+", _FILLER.sub("", _NEGATION.sub("", folded_text)))


def is_promise(sentence: str) -> bool:
    return bool(_PROMISE.search(fold_text(sentence))) and "?" not in sentence


def is_plot_event(sentence: str) -> bool:
    return bool(_PLOT_EVENT.search(fold_text(sentence))) and "?" not in sentence


def is_joke_request(text: str) -> bool:
    return bool(_JOKE_REQUEST.search(fold_text(text)))
