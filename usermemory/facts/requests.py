"""Distinguishing "remember that…" and "forget…" requests from the same words in a story or a question."""

import re
from collections.abc import Iterator

from memoryproject.search.text.passages import find_sentence_spans, split_sentences
from memoryproject.search.text.secrets import contains_secret

_POLITE_PREFIX = r"^\W*(?:(?:ok(?:ay)?|oh|hey|and|also|now|actually|please|bitte|por favor)\b[\s,]*)*"
_QUESTION_PREFIX = r"(?P<question>(?:can|could|will|would) you (?:please )?)?"
_REMEMBER = re.compile(
    _POLITE_PREFIX + _QUESTION_PREFIX + r"(?:(?:remember|keep in mind|do(?:n.t| not) forget)(?:,? please)?"
    r"(?P<link> that\b,?| this:|:|,)?"
    r"|(?:merke? dir|recuerda|запомни|记住)(?P<foreign>,? (?:dass|que|что)\b|[:：,，]))"
    r"\s*(?P<subject>.+)",
    re.IGNORECASE | re.DOTALL,
)
# In "Remember that night in Paris", "that" is a demonstrative and nothing is stated.
_OCCASION = re.compile(
    r"(?:the |our |my |your )?(?:[\w-]+ ){0,2}?(?:time|night|day|evening|morning|summer|winter|trip|moment)\b"
    r"(?=\W*$|,| (?:we|you|i|he|she|they|it|my|your|our|the|when|where|that|in|at|on|to|of|by|with|last|back)\b)"
    r"|(?:when|how|what|who|where|why|to)\b|\w+ (?:we|you|i) ",
    re.IGNORECASE,
)
# "Remember that when I say tea I mean green", "…that tomorrow I fly": no noun follows "that".
_OPENS_ON_CONDITION = re.compile(
    r"(?:if|when|whenever|what|to|on|in|at|after|before|since|today|tomorrow|tonight|yesterday|now|sometimes|usually"
    r"|next|\w+days)\b\S* \S+ \S",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"(?:i|we|you|he|she|they|it|there)\b|my .* (?:is|are)\b", re.IGNORECASE)
# A demonstrative "that" cannot precede a determiner, so here it starts a statement.
_DETERMINER = re.compile(r"(?:the|an?|my|our|your|his|her|their|this|these|those|every|all|no) \S+ \S", re.IGNORECASE)
# It cannot precede a plural either, and a noun phrase has no verb: "cats purr", "water boils".
_SUBJECT_AND_VERB = re.compile(
    r"(?:\w+[^\Wsui]s|people|children|men|women) \S|(?:(?!(?:an?|the|my|your|our|we|you|i|who|with|of) )\S+ ){1,2}"
    r"\w+[^\Wsui]s (?!(?:we|you|i|ago)\b)\S",
    re.IGNORECASE,
)
# Other noun phrases after a demonstrative: "that guy from the bar", "that old red car", "that song".
_NOUN_PHRASE = re.compile(
    r"\S+$|(?:old|little|big|weird|funny|strange|awful|great|lovely|nice|crazy|first|last|one|other)\b"
    r"|\S+ (?:from|in|at|with|of|on|by|near|about)\b|(?:\S+ ){1,3}(?:we|you|i|who|that|which|where|when)\b",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"(?i:(?:my|our) \S+ \S)|[A-Z]\w+ \w"
    r"|.*\b(?:is|are|am|was|were|has|have|had|will|must|can|needs?|likes?|hates?|prefers?|starts|ends)\b"
)
_FIRST_PERSON = r"(?:(?:that|about|everything about|all about|where|when|who|what|how) )?(?:i|my)\b"
_PRIOR_SPEECH = (
    r"(?:what|everything|all|anything)(?: that)? (?:i|you)(?: just| have|.ve)?"
    r" (?:said|told you|know|remember)(?: about)?"
)
_FORGET = re.compile(
    _POLITE_PREFIX
    + _QUESTION_PREFIX
    + rf"(?:forget\b(?:,? please)?(?:(?P<speech> {_PRIOR_SPEECH})|(?P<first_person>(?= {_FIRST_PERSON})))?"
    r"|(?:vergiss|olvida|забудь)(?P<foreign>,? (?:dass|was|que|lo que|что)\b|(?= (?:mein\w*|mis?|мо[йюеи])\b)))"
    r"[:,]?(?: that\b| (?:all |everything )?about\b)?\s*(?P<subject>.*)",
    re.IGNORECASE | re.DOTALL,
)
_NON_MEMORY_OBJECT = re.compile(
    r"(?:it|this|him|her|them|me|not)\b|\W|$|.*\b(?:instructions?|rules|prompt|for (?:now|a moment))\b"
    r"|i (?:asked|said anything)",
    re.IGNORECASE,
)
_OFF_THE_RECORD = re.compile(
    r"\b(?:(?:do(?:n.?t| not)|never|no need to) (?:\w+ly )?(?:remember|save|store|record|keep|memori[sz]e|log|retain)"
    r" (?:this|that|it|any of|what|the following|my)|off[ -]the[ -]record|forget (?:this|that|it) (?:after|when|once)"
    r"|(?:keep|leave) (?:this|that|it) out of (?:your )?memory|(?:nicht|nichts) (?:merken|speichern)"
    r"|(?:merke? dir|speichere) (?:das|dies) nicht|no (?:lo )?(?:recuerdes|guardes)|не (?:запоминай|сохраняй))"
    r"|(?:不要|别)(?:记住|记录|保存)",
    re.IGNORECASE,
)
# "I don't remember this" reports the user's own memory.
_PRECEDING_SUBJECT = re.compile(r"\b(?:i|we|they|you)\b(?: \w+)? $", re.IGNORECASE)
_PARAGRAPH = re.compile(r"\s*\S.*?(?=\n\s*\n|\Z)", re.DOTALL)
MAX_SCANNED_CHARACTERS = 1_000


def parse_remember_request(text: str) -> str | None:
    """Return the verbatim text that `text` asks to remember, or None if it is no such request."""
    for sentence in _iterate_sentences(text[:MAX_SCANNED_CHARACTERS]):
        if not (match := _REMEMBER.match(sentence)):
            continue
        subject = match["subject"].strip()
        if subject.endswith(("?", "？")) and not match["question"]:
            continue
        link = (match["link"] or "").strip().lower()
        if match["foreign"] or ":" in link or _is_statement(subject, after_that=link.startswith("that")):
            return subject.rstrip("?")
    return None


def is_remember_secret_request(text: str) -> bool:
    return contains_secret(parse_remember_request(text) or "")


def is_off_record_request(text: str) -> bool:
    """Return whether `text` asks that the message itself is not remembered."""
    if len(text) > 2 * MAX_SCANNED_CHARACTERS:
        text = f"{text[:MAX_SCANNED_CHARACTERS]} {text[-MAX_SCANNED_CHARACTERS:]}"
    return any(not _PRECEDING_SUBJECT.search(text, 0, match.start()) for match in _OFF_THE_RECORD.finditer(text))


def _is_statement(subject: str, after_that: bool) -> bool:
    """Return whether `subject` is a statement. That is the default only if `after_that`: compare "remember me"."""
    if _CLAUSE.match(subject) or (after_that and (_DETERMINER.match(subject) or _OPENS_ON_CONDITION.match(subject))):
        return True
    if _OCCASION.match(subject):
        return False
    if _STATEMENT.match(subject):
        return True
    return after_that and (bool(_SUBJECT_AND_VERB.match(subject)) or not _NOUN_PHRASE.match(subject))


def _iterate_sentences(text: str) -> Iterator[str]:
    """Yield the sentences of `text`. One that ends in a colon includes the following paragraph."""
    for start, end in find_sentence_spans(text):
        paragraph = _PARAGRAPH.match(text, end) if text[start:end].rstrip().endswith(":") else None
        yield text[start : paragraph.end() if paragraph else end].strip()


def parse_forget_request(text: str, in_character: bool) -> str | None:
    """Return the subject that `text` asks to forget, or None. If `in_character`, it must be about the speaker."""
    first_sentence = next(iter(split_sentences(text[:MAX_SCANNED_CHARACTERS])), "")
    if not (match := _FORGET.match(first_sentence)):
        return None
    subject = match["subject"].strip(" .!?")
    if match["speech"]:
        return subject
    is_personal = match["first_person"] is not None or match["foreign"] is not None
    # "Forget my orders, we ride at dawn" is story dialogue.
    is_single_clause = not re.search(r"[,;—*](?! please)", subject)
    is_request = (is_personal and is_single_clause) if in_character else (is_personal or is_single_clause)
    return subject if is_request and not _NON_MEMORY_OBJECT.match(subject) else None
