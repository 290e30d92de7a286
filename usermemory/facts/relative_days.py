"""Reads the day that a sentence names, for a fact that no model has dated. It fills a field and changes no text."""

import re
from datetime import date, timedelta

# By the offset from the day of the message. That day itself is omitted, since an undated fact is listed under it.
# Matching is case-sensitive, because a capital letter inside a sentence starts a name. The lookarounds skip the
# Chinese and Japanese words and names that only overlap a day's word, such as 目前, 然后, 说明 and 明日香.
_PATTERNS = {
    -3: "大前天",
    3: "大[后後]天",
    -2: r"\b(?:day before yesterday|vorgestern|anteayer|avant-hier|позавчера)\b|一昨日"
    r"|(?<![目之以当提先从眼面事生空年月周])前天(?!天)",
    2: r"\b(?:day after tomorrow|übermorgen|pasado mañana|après-demain|послезавтра)\b|明後日"
    r"|(?<![然之以最今此往随背落前年月周])后天(?![天性])",
    -1: r"\b(?:yesterday|last night|gestern|ayer|anoche|вчера)\b|昨[日天晚]",
    1: r"\b(?:tomorrow|demain|завтра|(?<!la )(?<!esta )mañana|morgen(?!,? (?:zusammen|allerseits)|[,!]))\b"
    r"|(?<![说证表声聪透光文发昆黎清])明天|明日(?![一-鿿])",
}
_RELATIVE_DAY = re.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()))


def find_relative_day(sentence: str, today: date) -> str:
    """Return the ISO date that `sentence` names relative to `today`, or "" if it names none or several."""
    matches = _RELATIVE_DAY.finditer(sentence[:1].lower() + sentence[1:])
    offsets = {list(_PATTERNS)[(match.lastindex or 1) - 1] for match in matches}
    return (today + timedelta(offsets.pop())).isoformat() if len(offsets) == 1 else ""
