"""Regular expressions for date words, spelled as `fold_text` returns them."""

import re

MONTHS = [
    r"jan(?:uary?|vier|eiro)?|enero|gennaio|январ[ьяе]",
    r"feb(?:ruary?)?|febrero|fevrier|fevereiro|febbraio|феврал[ьяе]",
    r"mar(?:ch|z|zo|s|co)?|март[ае]?",
    r"apr(?:ile?)?|a[bv]ril|апрел[ьяе]",
    r"ma[yi]o?|maggio|ма[йяе]",
    r"jun(?:e|io?|ho)?|juin|giugno|июн[ьяе]",
    r"jul(?:y|io?|ho)?|juillet|luglio|июл[ьяе]",
    r"aug(?:ust)?|agosto|aout|август[ае]?",
    r"sep(?:t|ti?embre|tember)?|sett?embr[eo]|сентябр[ьяе]",
    r"o[ck]t(?:ober|[ou]bre)?|outubro|ottobre|октябр[ьяе]",
    r"nov(?:ember|i?embr[eo])?|ноябр[ьяе]",
    r"de[cz](?:ember|embr[eo])?|dici?embre|декабр[ьяе]",
]
WEEKDAYS = [
    "monday|montag|lunes|lundi|понедельник|月曜|월요일|(?:周|星期|礼拜)一",
    "tuesday|dienstag|martes|mardi|вторник|火曜|화요일|(?:周|星期|礼拜)二",
    "wednesday|mittwoch|miercoles|mercredi|в среду|水曜|수요일|(?:周|星期|礼拜)三",
    "thursday|donnerstag|jueves|jeudi|четверг|木曜|목요일|(?:周|星期|礼拜)四",
    "friday|freitag|viernes|vendredi|пятниц|金曜|금요일|(?:周|星期|礼拜)五",
    "saturday|samstag|sabado|samedi|суббот|土曜|토요일|(?:周|星期|礼拜)六",
    "sunday|sonntag|domingo|dimanche|воскресень|日曜|일요일|(?:周|星期|礼拜)[日天]",
]
# By the season's first month in the northern hemisphere.
SEASONS = {
    3: "spring|fruhling|fruhjahr|primavera|весной|春",
    6: "summer|sommer|verano|летом|夏",
    9: "autumn|fall|herbst|otono|осенью|秋",
    12: "winter|invierno|зимой|冬",
}
# The numbers from 1 up.
NUMBERS = [
    "an?|one|eine[mr]|un[ae]?|uma?",
    "two|zwei|dos|deux|dois|duas|дв[ае]",
    "three|drei|tres|trois|три",
    "four|vier|[cq]uatro|quatre|четыре",
    "five|funf|cinco|cinq|пять",
    "six|sechs|seis|шесть",
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
]
APPROXIMATE_NUMBERS = {"a couple of": 2, "a few": 3, "few": 3}
_HAN_DIGITS = "一二三四五六七八九"
HAN_NUMBER = f"[{_HAN_DIGITS}]?十[{_HAN_DIGITS}]?|[{_HAN_DIGITS}两兩]"
UNITS = {
    "days": "days?|tagen|dias?|jours?|день|дн[яе]й?|日|天|일",
    "weeks": "weeks?|wochen?|semanas?|semaines?|недел[иьюе]|週間?|周|[个個]?(?:星期|礼拜)|주",
    "months": "months?|monat(?:en)?|mes(?:es)?|mois|месяц(?:[ае]|ев)?|[かヶ个個]月|개월|달",
    "years": "years?|jahr(?:en)?|anos?|ans?(?= |$)(?<!an)|annees?|год[ау]?|лет|年|년",
}

# In 目前天天 and 以前年轻, 前 ends the previous word. In 早上周会, 上 does.
_BEFORE, _PREVIOUS = "(?<![目以之从提眼当])前", "(?<![早晚马网])上"
_WEEK, _MONTH = "[个個]?(?:[周週]|星期|礼拜)", "[个個]?月"
# (unit, how many units back, pattern). The first match wins, so a phrase precedes those that it contains.
NAMED_PERIODS = [
    ("days", 4, "大大前天"),
    ("days", 3, r"\b(?:vorvorgestern|позапозавчера)\b|大前天|一昨[昨々]日|さきおととい|그끄저께"),
    ("days", 2, r"\b(?:day before yesterday|vorgestern|anteayer|antes de ayer|avant-hier|anteontem|позавчера)\b"),
    ("days", 2, f"一昨日|おととい|{_BEFORE}[天晚]|그저께|그제"),
    ("days", 1, r"\b(?:yesterday|last night|gestern|ayer|anoche|ontem|ieri|вчера|أمس)\b|昨[日天晚夜]|きのう|어제"),
    # French. In German, "hier" means "here".
    ("days", 1, r"(?:(?<=\bfait )|(?<=\bdit )|(?<=\bparle ))hier\b|\bhier(?= (?:soir|matin|[?]))"),
    ("weeks", 3, f"上上上{_WEEK}"),
    ("weeks", 2, f"上上{_WEEK}|先[々先]週|지지난 ?주"),
    ("weeks", 1, f"先週|{_PREVIOUS}{_WEEK}|지난 ?주|저번 ?주"),
    ("months", 3, f"上上上{_MONTH}"),
    ("months", 2, f"上上{_MONTH}|先[々先]月|지지난 ?달"),
    ("months", 1, f"先月|{_PREVIOUS}{_MONTH}|지난 ?달"),
    ("years", 3, "大前年"),
    ("years", 2, f"{_BEFORE}年|一昨年|おととし|재작년"),
    ("years", 1, "[去昨]年|작년"),
    ("days", 0, r"\b(?:today|tonight|this (?:morning|afternoon|evening)|heute|hoy|hoje|aujourd['’]hui|сегодня)\b"),
    ("days", 0, "今[日天朝早晚夜]|오늘"),
    ("weeks", 0, f"今週|[这這本]{_WEEK}|이번 ?주"),
    ("months", 0, f"今月|[这這本]{_MONTH}|이번 ?달"),
    ("years", 0, "今年|올해"),
]


def parse_number(word: str | None, patterns: list[str]) -> int:
    """Return the value of `word`: a numeral, or the 1-based index of its pattern in `patterns`. None counts as 1."""
    if word is None or word.isdecimal():
        return int(word or 1)
    if word in APPROXIMATE_NUMBERS:
        return APPROXIMATE_NUMBERS[word]
    if re.fullmatch(HAN_NUMBER, word):
        tens, ten, ones = re.sub("[两兩]", "二", word).rpartition("十")
        return 10 * bool(ten) * (_HAN_DIGITS.index(tens) + 1) + bool(ones) * (_HAN_DIGITS.index(ones) + 1)
    return next(number for number, pattern in enumerate(patterns, 1) if re.fullmatch(pattern, word, re.IGNORECASE))
