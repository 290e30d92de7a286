"""Flags for the form of a text, independent of its subject."""

import re
from enum import IntFlag, auto

from .terms import fold_text


class Trait(IntFlag):
    """The values are stored in the index, and the names are keys of the ranker's weights."""

    BY_USER = auto()
    FIRST_PERSON = auto()
    MUCH_ABOUT_SELF = auto()
    OPENS_ON_SELF = auto()
    TELLS_EVENT = auto()
    TELLS_HABIT = auto()
    REACTS = auto()
    HAS_NUMBER = auto()
    SECOND_PERSON = auto()
    TELLS_TIME = auto()
    HAS_QUESTION = auto()
    ENDS_IN_QUESTION = auto()
    ASKS_WHEN = auto()


_FIRST_PERSON = r"\b(?:i|my|me|we|our|ich|mein\w{0,2}|mir|wir|yo|mis?|tengo|soy|я|мо[йяеию]|меня|мне|мы)\b|[我私僕俺]"
_PATTERNS = {
    Trait.FIRST_PERSON: _FIRST_PERSON,
    Trait.OPENS_ON_SELF: rf"^\W*(?:{_FIRST_PERSON})",
    Trait.MUCH_ABOUT_SELF: rf"(?s)^(?>.*?(?:{_FIRST_PERSON})){{3}}",
    Trait.TELLS_EVENT: (
        r"\b(?:i|we)(?:['’]ve| have)? (?:just |recently |also |even |finally )?"
        r"(?:\w+ed|went|got|had|took|made|saw|met|was|were|did|bought|found|been)\b"
    ),
    Trait.TELLS_HABIT: r"\b(?:always|never|usually|prefer|favou?rite|love|hate|immer|siempre|nunca|всегда)\b",
    Trait.REACTS: r"^\W*(?:yes|yeah|yep|no|ok|okay|sure|hm+|oh|wow|thanks?|that|sounds|great|cool|got it|right)\b",
    Trait.HAS_NUMBER: r"\d",
    Trait.SECOND_PERSON: r"\b(?:your?|du|dein\w{0,2}|dir|tus?|ты|тебя|тво[йяеи])\b|[你您]|あなた",
    Trait.TELLS_TIME: (
        r"\b(?:yesterday|today|tomorrow|tonight|ago|last|next|since|recently|(?:week|weekend|month|year)s?|days"
        r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september"
        r"|october|november|december|20\d\d|gestern|heute|morgen|wochen?|monate?n?|jahre?n?|ayer|hoy|manana"
        r"|semanas?|meses|anos?|вчера|сегодня|завтра|недел\w+|месяц\w*|год[ау]?)\b|[昨今明][日天]|[週周月年]"
    ),
    Trait.HAS_QUESTION: r"[?？]",
    Trait.ENDS_IN_QUESTION: r"[?？]\s*$",
    Trait.ASKS_WHEN: (
        r"\b(?:when|how long|(?:what|which) (?:year|month|day|date|time)|wann|cuando|когда)\b|いつ|什么时候|哪天"
    ),
}
_SEARCHES = {trait.value: re.compile(pattern).search for trait, pattern in _PATTERNS.items()}


def detect_traits(text: str) -> Trait:
    folded = fold_text(text)
    return Trait(sum(trait for trait, search in _SEARCHES.items() if search(folded)))


def has_trait(text: str, trait: Trait) -> bool:
    return bool(_SEARCHES[trait.value](fold_text(text)))
