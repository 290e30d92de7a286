"""Numbers in a canonical form, so that "90k", "90,000", "ninety thousand" and "9万" are one term."""

import re
from collections.abc import Iterator
from decimal import Decimal

NUMBER_PREFIX = "#"

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTHS = "january february march april may june july august september october november december"
_VALUES = {word: value for value, word in enumerate(_UNITS.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_VALUES |= {character: value for value, character in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"十": 10, "hundred": 100, "百": 100, "千": 1000, "万": 10**4, "만": 10**4, "亿": 10**8, "億": 10**8}
_SCALES |= dict.fromkeys(["k", "thousand", "grand", "mil", "mille", "tausend", "тыс", "тысяч"], 10**3)
_SCALES |= dict.fromkeys(["m", "million", "millionen", "millones", "mio", "млн"], 10**6)
_SCALES |= dict.fromkeys(["bn", "billion"], 10**9)
_FRACTIONS = {"half": Decimal("0.5"), "quarter": Decimal("0.25")}

NUMBER_WORDS = frozenset([*_UNITS.split(), *_TENS.split(), "hundred", "thousand", "million", "billion"])
_WORD = f"(?:{'|'.join(sorted(NUMBER_WORDS))})\\b"
_NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?:[,.' \u00a0\u202f]\d{3}(?!\d)){1,5}(?:[.,]\d\d?(?!\d))?|\d{1,24}(?:[.,]\d{1,6})?)"
    rf"(?: ?(?P<scale>(?:{'|'.join(scale for scale in _SCALES if scale < '\u3000')})\b|[百千万만亿億]))?"
    r"|\b(?:(?P<whole>\w+) and a |(?P<count>three)[ -])?(?P<fraction>half|quarter)s?(?: of)?(?: a)?"
    r" (?P<unit>thousand|grand|million|billion)\b"
    rf"|\b(?P<words>{_WORD}(?:(?:[ -]|(?<=hundred) and |(?<=thousand) and | point ){_WORD}){{0,11}})"
    r"|(?P<han>[一二两三四五六七八九十][零一二两三四五六七八九十百千万亿億]{1,11})",
    re.IGNORECASE,
)
_DIGIT_GROUPS = re.compile(r"\d{1,12}(?:[-. )]{1,2}\d{1,12}){2,7}")
_MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split()) + ")"
_DATE = re.compile(
    rf"\b(?:(?P<month>{_MONTH})\.? (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?"
    rf"|(?P<day_before>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month_after>{_MONTH}))\b",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"\b(\d\d?)/(\d\d?)\b")
_FRACTION = re.compile(r"[.,](\d\d?|\d{4,})$")
_NON_DIGIT = re.compile(r"\D")


def find_numbers(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the term, start and end of each number. An ambiguous number yields one term for each reading."""
    for match in _NUMBER.finditer(text):
        if digits := match["digits"]:
            value = _parse_digits(digits)
            values = [value * _SCALES.get((match["scale"] or "").casefold(), 1)]
            if " " in digits:  # "540 120" is one number or two.
                values += map(_parse_digits, digits.split(" "))
        elif fraction := match["fraction"]:
            whole, count = (_VALUES.get((match[name] or "").casefold(), 0) for name in ("whole", "count"))
            share = _FRACTIONS.get(fraction.casefold(), Decimal()) * (count or 1)
            values = [(whole + share) * _SCALES.get(match["unit"].casefold(), 1)]
        elif words := match["words"]:
            integer_part, _, fraction = words.casefold().partition(" point ")
            values = [Decimal(_parse_words(re.split("[ -]", integer_part)))]
            for position, word in enumerate(re.split("[ -]", fraction), 1):
                values[0] = (values[0] + Decimal(_VALUES.get(word, 0)).scaleb(-position)) * _SCALES.get(word, 1)
        else:
            values = [Decimal(_parse_words(list(match["han"])))]
        for value in values:
            yield f"{NUMBER_PREFIX}{value.normalize():f}", *match.span()
    for match in _DATE.finditer(text):
        month, day = match["month"] or match["month_after"], match["day"] or match["day_before"]
        yield f"{NUMBER_PREFIX}{month[:3].casefold()}{int(day)}", *match.span()
    for match in _NUMERIC_DATE.finditer(text):
        first, second = int(match[1]), int(match[2])
        for month_number, day_number in {(first, second), (second, first)}:
            if 1 <= month_number <= 12 and max(first, second) > 4:  # "1/2" and "3/4" are fractions.
                yield f"{NUMBER_PREFIX}{_MONTHS.split()[month_number - 1][:3]}{day_number}", *match.span()
    # A telephone number or a code matches whatever its separators.
    for match in _DIGIT_GROUPS.finditer(text):
        yield f"{NUMBER_PREFIX}{int(_NON_DIGIT.sub('', match[0]))}", *match.span()


def estimate_number_surprisal(term: str) -> float:
    """Return -log10 of the frequency of the number `term`, estimated from its length and its significant digits."""
    digits = _NON_DIGIT.sub("", term)
    if term[1].isalpha():  # A date.
        return 6.0
    if len(digits) == 4 and "1990" <= digits <= "2040":
        return 4.0
    return min(9.0, 2.3 + 0.45 * len(digits) + 0.7 * len(digits.strip("0")) + 0.5 * ("." in term))


def _parse_digits(digits: str) -> Decimal:
    if fraction := _FRACTION.search(digits):
        return Decimal(f"{_NON_DIGIT.sub('', digits[: fraction.start()])}.{fraction[1]}")
    return Decimal(_NON_DIGIT.sub("", digits))


def _parse_words(words: list[str]) -> int:
    total = group = 0
    pending: int | None = None
    for word in words:
        if (scale := _SCALES.get(word)) is None:
            if (value := _VALUES.get(word)) is None:
                continue
            if not pending or (pending >= 20 and pending % 10 == 0 and 0 < value < 10):
                pending = (pending or 0) + value
            else:  # Digit groups, as in "five forty" and "nineteen eighty".
                pending = int(f"{pending}{value}")
        elif scale < 1000 or word == "千":
            group, pending = group + (pending or 1) * scale, None
        else:
            total, group, pending = total + (group + (pending or 0) or 1) * scale, 0, None
    return total + group + (pending or 0)
