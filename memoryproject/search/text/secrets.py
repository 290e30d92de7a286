"""Detects passwords, keys and card numbers, and redacts them from what memory and background jobs send."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

REDACTED = "[secret]"

# Any value assigned to one of these names is a secret.
_NAME = (
    r"pass(?:word|wort|wd|code|phrase|key)s?|pwd?|kennwort|geheimzahl|contrase[ñn]a|mot de passe|senha|palavra-passe"
    r"|wachtwoord|has[łl]o|heslo|l[öo]senord|passord|adgangskode|salasana|jelsz[óo]|[şs]ifre\w{0,2}|kata sandi"
    r"|парол[ьяе]|пин(?:-?код)?|pin(?:[ -]?code| number)?|cv[vc]2?|(?:seed|recovery) (?:phrase|words)"
    r"|(?:api|access|secret|private|licen[cs]e|recovery|auth|product|encryption|wi-?fi|wpa2?|ssh)[ _-]?(?:key|token)"
    r"|(?:security|door|alarm|verification|access|recovery|secret|backup|unlock) codes?|social security number|ssn"
    r"|security (?:question|answer)|credentials|zugangs(?:code|daten)|(?:client|app|api|jwt|webhook)[ _-]secret"
)
# These have everyday meanings too, so only a value with a digit counts.
_WEAK_NAME = r"(?<!product )(?<!order )(?<!booking )(?<!tracking )(?<!course )(?<!colour )(?<!color )"
_WEAK_NAME += r"(?<!postal )(?<!zip )(?<!area )(?<!error )(?<!status )(?<!exit )(?<!post )code|combination|combo|token"
_WEAK_NAME += r"|secret|log-?in|pass|clave|schlüssel|ключ|(?:pad)?lock|digits on the back"
_LINK = (
    r"(?:\b(?:is|are|was|ist|lautet|es|est|c.est|é|è|är|er|je|to(?<=[łl]o to)|adalah|это)\b"
    r"(?: (?:now|still|just|jetzt|ahora)\b)?[\s:]*|(?:[:=—–]|->|\s-\s)\s*|'s\s+)"
)
_TARGET = r"(?:\s+(?:for|to|of|on|at|für|vom?|zum?|de|del|du|d[oa]|para|pour|per|voor|van|от|для)\b[^\n.:=]{1,40}?)?"
_VALUE = r"(\"[^\"\n]{1,200}\"|“[^”\n]{1,200}”|'[^'\n]{1,200}'(?!\w)|\S+)"
_WITH_DIGIT = r"((?=\S{0,80}\d)\S{3,}(?: \d{2,}\b)*)"
_OWN = r"(?:my|our|his|her|their|mein\w?|mi|mon)"
# Every match of _NAMED and _REQUEST contains a match of one of these patterns. Most text has none, and skips those.
# Each starts with a literal and is searched separately in lowercase text, which is the fast case of `re`.
_NAME_FRAGMENTS = [
    re.compile(pattern)
    for pattern in [
        *("pw", "kennwort", "geheimzahl", "contrase", "senha", "wachtwoord", "has[lł]o", "heslo", "senord", "ifre"),
        *("adgangskode", "salasana", "jelsz", "sandi", "парол", "пин", "cv", "seed ", "recovery ", r"key\b", "token"),
        *(r"codes?\b", "security ", "ssn", "credentials", "zugangs", r"secret\b", "comb(?:ination|o)", "opens? with"),
        *("clave", "schlüssel", "ключ", r"lock(?:\b|s with)", "digits", "bearer", "密", "口令", "パスワード"),
        *("暗証番号", "비밀번호", "://", r"pass(?:w|code|phrase|key|ord|e?\b)", r"pin(?<![^\W_]pin)\b"),
        *(rf"{verb}(?:ged|ed)?[ -]?in\b" for verb in ("log", "sign")),
    ]
]
_NAMED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in [
        rf"(?:passphrase|(?:seed|recovery) (?:phrase|words)|(?:backup|recovery) codes){_TARGET}\s*{_LINK}([^\n.]+)",
        rf"(?<![^\W_])(?:{_NAME})[\"']?{_TARGET}\s*{_LINK}{_VALUE}",
        rf"\b(?:{_WEAK_NAME})\b{_TARGET}\s*{_LINK}{_WITH_DIGIT}",
        rf"\b(?:{_NAME})(?:, which| that)? (?:i|we) [^\n.]{{1,30}}? is {_VALUE}",
        rf"\b(?:changed|set|reset|updated)\b[^\n.]{{0,30}}?\b(?:{_NAME}) to {_VALUE}",
        rf"\b(?:{_NAME}|token|bearer|(?:unlock|open)s? with|(?:gate|safe|lock) code)(?: is)?[:,?]?\s{_WITH_DIGIT}",
        rf"\b(?:{_NAME})\b[^\n]{{0,40}}?\bit(?:.s| is) {_WITH_DIGIT}",
        rf"(?<!\S)((?=\S*\d)\S{{4,80}}) (?:is|as) (?:{_OWN}|the) (?:[\w-]+ )?(?:{_NAME})\b(?! manager)",
        rf"(?<!\S)(\S{{5,80}}) (?:is|as|ist|es) {_OWN} (?:[\w-]+ )?(?:{_NAME})\b(?! (?:manager|policy|hint))",
        r"\b(?:(?:log|sign)(?:ged|ed)?[ -]?in|credentials)\b[^\n]{0,60}?\w / (\S{4,})",
        r"(?:(?:\w_(?:pass|secret|token)|(?-i:[A-Z]_KEY))[\"']?\s*[:=]\s*|--(?:password|token|api-key)[ =])" + _VALUE,
        r"(?:密码|密碼|口令|パスワード|暗証番号|비밀번호)\s*(?:是|为|為|は|는|[:：])\s*([!-~]+)",
        r"://[^\s/:@]{1,100}:([^\s/@]{1,200})@",
    ]
]
_KNOWN_FORMAT = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)"
    r"|\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|hf|mp)[-_](?=[\w-]{0,200}\d)[\w-]{10,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{30,}|(?<![\w-])eyJ[\w-]{10,}\.[\w.-]{10,}"
    r"|^[A-Za-z0-9+/=]{1,76}(?=\s+-----END [A-Z ]*PRIVATE KEY)|^(?=.{0,63}[G-Z])[A-Za-z0-9+/]{64,76}(?=\r?$)",
    re.DOTALL | re.MULTILINE,
)
# Every match of _KNOWN_FORMAT contains a match of this pattern, if a line feed precedes the text.
_FORMAT_FRAGMENT = re.compile(r"-(?:----|[\w-]{10})|_[\w-]{10}|A(?:KIA|SIA|Iza)|eyJ|\n[A-Za-z0-9+/]{64}")
# Keys have these formats, and so do hashes and order numbers.
_AMBIGUOUS = re.compile(
    r"(?<![\w/.=-])(?=\w*\d)(?=\w*[a-zA-Z])[a-zA-Z0-9]{32,}\b"
    r"|\b(?=[A-Z-]{0,24}\d)(?=[\d-]{0,24}[A-Z])[A-Z0-9]{4,5}(?:-[A-Z0-9]{4,5}){3,}\b"
)
_IDENTIFIER_LABEL = re.compile(
    r"\b(?:order|invoice|tracking|reference|booking|ticket|parcel|isbn|imei|ean|commit|revision|hash|checksum|digest"
    r"|md5|sha-?\d*)(?:[\s:#=.`*]|\b(?:number|no|id|code|is|was)\b)*$",
    re.IGNORECASE,
)
_DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_KEY_LABEL = re.compile(r"key|token|secret|auth|pass", re.IGNORECASE)
# A message that ends by asking for a secret, and the value at the start of the next message.
_REQUEST = re.compile(
    r"(?:\b(?:what|which|tell|give|send|remind|enter|know|wie|cu[aá]l|qual|quel|какой)\b[^\n.?!]{0,50}?"
    rf"|^\W*(?:[\w-]+ ){{0,2}})\b(?:{_NAME})\b{_TARGET}(?:,? (?:again|please|here))?(?:\W*$|\?[^\n]{{0,60}}$)",
    re.IGNORECASE,
)
_ANSWER = re.compile(
    r"\s*(?:(?:sure|ok|okay|yes|oh)\W+)?(?:(?:it.s|it is|that.s|try|use|es ist|c.est|es|это):?\s+)?"
    rf"(?:{_WITH_DIGIT}|{_VALUE}\W*$)",
    re.IGNORECASE,
)
# Near a plain word that is named as a password, these indicate a real account and not fiction or documentation.
_REAL_ACCOUNT = re.compile(
    r"\b(?:my|our|mein\w?|mi|mon|minha|mijn|moje|мой|wi-?fi|wlan|router|e-?mail|gmail|bank|account|laptop|phone)\b",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*!?")
_PARTICIPLE = re.compile(r"[a-z]{4,}ed")  # As in "the API key is generated on first start".
_MARKUP_TAG = re.compile(r"(</?[a-z]+(?: [a-z]+=\"[^\"<>]*\")*>)")
_TOKEN = re.compile(r"(?<![^\s\"'`(=])[!-~]{10,}")
_ADDRESS = re.compile(r"\w+://|www\.|[\w.+-]+@[\w-]+\.\w")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYMBOL_INSIDE = re.compile(r"\w[!#$%&*@^]+\w")
_DIGIT = re.compile(r"\d")
_DIGITS = re.compile(r"(?<![\d-])(?:\d{4}([ .-]?)\d{4}\1\d{4}\1\d{4}|\d{4}[ -]?\d{6}[ -]?\d{4,5}|\d{13,19})(?!\d)")
_CARD = re.compile(r"card|visa|amex|karte|tarjeta|cart[eaã]|kaart|карт|卡|カード", re.IGNORECASE)
# "My password is too short" contains no secret.
_COMMON_WORD = re.compile(
    r"the|not|too|very|stored|saved|weak|strong|wrong|expired|forgotten|required|long|short|secure|safe|always|never"
    r"|really|being|getting|what|where|which|here|there|that|this|and|for|my|all|important|annoying|broken|different"
    r"|incorrect|invalid|correct|missing|empty|blank|optional|case-sensitive|hashed|encrypted|changed|set|reset|used"
    r"|sent|working|written|printed|still|also|only|just|now|already|probably|fine|good|bad|old|new|same|easy|hard"
    r"|yes|yeah|nope|okay|sure|thanks|sorry|why|none|unknown|dunno|null|true|false|str|string|password|hello"
    r"|nicht|sehr|muy|demasiado|trop|pas",
    re.IGNORECASE,
)


def find_secrets(text: str, previous_text: str = "", *, confident_only: bool = False) -> set[str]:
    """Return the secrets in `text`, including a bare value that answers a request for one in `previous_text`.

    With `confident_only`, a plain word counts only if the text around it indicates a real account.
    """
    secrets = set(_find_by_format(text))
    for value, context in _find_by_name(text, previous_text[-200:]):
        is_doubtful = _PARTICIPLE.fullmatch(value) or (confident_only and _PLAIN_WORDS.fullmatch(value))
        if not is_doubtful or _REAL_ACCOUNT.search(context):
            secrets.add(value)
    return {
        value for value in secrets if len(value) > 2 and REDACTED not in value and not _COMMON_WORD.fullmatch(value)
    }


@dataclass(frozen=True)
class Redactor:
    """Replaces secrets with `REDACTED`. All text that memory or a background job sends to a model passes through it."""

    known_secrets: frozenset[str] = frozenset()  # Named elsewhere in the account; redacted wherever they occur.
    is_role_play: bool = False  # Keeps a fictional password that is a plain word.

    def redact_text(self, text: str) -> str:
        return self.redact_messages([text])[0]

    def redact_messages(self, texts: Iterable[str]) -> list[str]:
        """Redact consecutive messages. A secret found in one of `texts` is removed from all of them."""
        texts = list(texts)
        secrets = self._collect_secrets(texts)
        return [_replace_secrets(text, secrets, 0, len(text)) for text in texts]

    def redact_markup(self, texts: Iterable[str]) -> list[str]:
        """Redact rendered prompt text, leaving its tags intact. The text of each element counts as one message."""
        split_texts = [_MARKUP_TAG.split(text) for text in texts]
        secrets = self._collect_secrets([part for parts in split_texts for part in parts[::2] if part.strip()])
        for parts in split_texts:
            parts[::2] = [_replace_secrets(part, secrets, 0, len(part)) for part in parts[::2]]
        return ["".join(parts) for parts in split_texts]

    def redact_passage(self, passage: str, prefix: str, suffix: str, previous_text: str = "") -> str:
        """Redact `passage`, which lies between `prefix` and `suffix`. A secret may cross either boundary."""
        text = prefix + passage + suffix
        secrets = self._collect_secrets([previous_text, text])
        return _replace_secrets(text, secrets, len(prefix), len(prefix) + len(passage))

    def _collect_secrets(self, texts: Sequence[str]) -> set[str]:
        joined_text = "\n".join(texts)
        secrets = {secret for secret in self.known_secrets if secret in joined_text}
        for previous_text, text in pairwise(["", *texts]):
            secrets |= find_secrets(text, previous_text, confident_only=self.is_role_play)
        return secrets


def redact_secrets(texts: Iterable[str]) -> list[str]:
    """Redact the secrets that `texts` themselves reveal."""
    return Redactor().redact_messages(texts)


def contains_secret(text: str) -> bool:
    return REDACTED in text or bool(find_secrets(text))


def _replace_secrets(text: str, secrets: set[str], start: int, stop: int) -> str:
    """Return `text[start:stop]` with every occurrence of `secrets` that overlaps that range replaced."""
    occurring = sorted((secret for secret in secrets if secret in text), key=len, reverse=True)
    if not occurring:
        return text[start:stop]
    # The last lookahead keeps the year of an ISO date when a PIN has the same digits.
    pattern = rf"(?<![a-zA-Z0-9])(?:{'|'.join(map(re.escape, occurring))})(?![a-zA-Z0-9])(?!-\d\d-\d\d\b)"
    parts, offset = [], start
    for match in re.finditer(pattern, text):
        if match.end() > start and match.start() < stop:
            parts += [text[offset : match.start()], REDACTED]
            offset = match.end()
    return "".join([*parts, text[offset:stop]])


def _has_name_fragment(text: str) -> bool:
    lowercase_text = text.lower()
    return any(fragment.search(lowercase_text) for fragment in _NAME_FRAGMENTS)


def _find_by_name(text: str, previous_text: str) -> Iterator[tuple[str, str]]:
    """Yield each value that is called a password or key, with the text that calls it one."""
    if _has_name_fragment(text):
        for pattern in _NAMED:
            for match in pattern.finditer(text):
                yield _strip_punctuation(match[1]), text[max(match.start() - 30, 0) : match.end()]
    answer = _ANSWER.match(text[:300]) if previous_text else None
    if answer and _has_name_fragment(previous_text) and (request := _REQUEST.search(previous_text)):
        yield _strip_punctuation(answer[1] or answer[2]), request[0]


def _find_by_format(text: str) -> Iterator[str]:
    if _FORMAT_FRAGMENT.search(f"\n{text}"):
        yield from _KNOWN_FORMAT.findall(text)
    if not _DIGIT.search(text):
        return
    random_tokens = (match for match in _TOKEN.finditer(text) if _looks_random(_strip_punctuation(match[0])))
    matches = [*_AMBIGUOUS.finditer(text), *random_tokens]
    for number in _DIGITS.finditer(text):
        is_card_number = number[0][0] in "23456" and _passes_luhn(number[0])
        if is_card_number or _CARD.search(text, max(number.start() - 60, 0), number.end() + 20):
            matches.append(number)
    for match in matches:
        value, label = _strip_punctuation(match[0]), text[max(match.start() - 40, 0) : match.start()]
        is_digest = _DIGEST.fullmatch(value) and not _KEY_LABEL.search(label)
        if not is_digest and not _IDENTIFIER_LABEL.search(label):
            yield value


def _strip_punctuation(value: str) -> str:
    return value.strip("\"'“”`*.,;:?() ")


def _looks_random(token: str) -> bool:
    """Distinguish a generated key, which has runs of one or two letters, from an identifier made of words."""
    if token.isalpha():
        return False
    pieces = _PIECE.findall(token)
    transition_count = sum(left.isdecimal() != right.isdecimal() for left, right in pairwise(pieces))
    if (
        _ADDRESS.match(token)
        or transition_count < (1 if len(token) >= 20 else 2)
        or re.search(r"[.,:()\[\]{}<>]", token)
    ):
        return False
    is_mixed_case = token not in (token.lower(), token.upper())
    if is_mixed_case and _SYMBOL_INSIDE.search(token):
        return True
    max_run_length = max(map(len, re.split(r"[-_/+]", token)))
    return max_run_length >= (10 if is_mixed_case else 20) and sum(map(len, pieces)) < 3 * len(pieces)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
