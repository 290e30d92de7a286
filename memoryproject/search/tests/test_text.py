from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memoryproject.search.text.cues import is_follow_up
from memoryproject.search.text.dates import parse_period
from memoryproject.search.text.passages import split_passages
from memoryproject.search.text.small_talk import is_small_talk
from memoryproject.search.text.terms import extract_terms, extract_words

NOW = datetime(2025, 5, 14, 9, tzinfo=ZoneInfo("Asia/Tokyo"))  # A Wednesday.
PIECES = ["word ", "A sentence. ", "\n\n", "  ", "句子。", "x" * 90, "🙂", "ёж ", "a_b", "1.2"]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=200).map("".join)
DATE_PIECES = [
    "in ",
    "May ",
    "last ",
    "week ",
    "999 ",
    "years ",
    "ago ",
    "31 ",
    "2024",
    "-13",
    "月",
    "年",
    "0",
    "past ",
    "and ",
    "/",
    "since ",
    "十",
    "天前",
]


@given(TEXTS, st.integers(8, 700))
def test_passages_cover_text_in_order_within_limit(text, max_bytes):
    spans = split_passages(text, max_bytes)

    assert spans[0][0] == 0
    assert "".join("".join(text[start:stop].split()) for start, stop in spans) == "".join(text.split())
    assert all(len(text[start:stop].strip().encode()) <= max_bytes for start, stop in spans)


def test_passages_end_at_sentence_boundaries():
    text = "One two three. Four five six seven."

    assert [text[start:stop] for start, stop in split_passages(text, 24)] == ["One two three.", "Four five six seven."]


@given(TEXTS)
def test_terms_include_every_word_regardless_of_spacing(text):
    assert all(word and extract_terms(f"  {text}\n").issuperset(word) for word in extract_words(text))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("bought", "buy"),
        ("Müller's", "MULLER"),
        ("ｗｉｆｉ", "wifi"),
        ("user_id", "userId"),
        ("ёжик", "ежики"),
        ("黑猫", "猫"),
    ],
)
def test_word_forms_share_a_term(text, query):
    assert extract_terms(text) & extract_terms(query)


def test_foreign_stop_word_is_kept_in_english():
    assert {"son", "war", "hat"} <= extract_terms("My son wore his hat in the war")


@pytest.mark.parametrize(
    ("phrases", "first_day", "day_count"),
    [
        (["yesterday", "gestern", "ayer", "вчера", "昨日", "昨天", "I said on Tuesday"], "2025-05-13", 1),
        (["last week", "letzte Woche", "la semana pasada", "на прошлой неделе", "先週", "上周"], "2025-05-05", 7),
        (["in March", "im März", "en marzo", "в марте", "3月に", "三月", "two months ago"], "2025-03-01", 31),
        (["3 days ago", "vor drei Tagen", "hace tres días", "три дня назад", "3日前", "三天前"], "2025-05-11", 1),
        (
            ["3 May 2024", "May 3rd, 2024", "2024-05-03", "3.5.2024", "3 de mayo de 2024", "2024年5月3日"],
            "2024-05-03",
            1,
        ),
        (["in December", "last December", "Dec 2024"], "2024-12-01", 31),
        (["in March last year"], "2024-03-01", 31),
        (["in 2023", "two years ago"], "2023-01-01", 365),
        (
            ["last autumn", "letzten Herbst", "el otoño pasado", "прошлой осенью", "去年の秋"],
            "2024-09-01",
            91,
        ),
        (["last spring", "in the spring of 2024", "in spring last year"], "2024-03-01", 92),
        (["What did I plant this spring?", "What did we buy in the spring?"], "2025-03-01", 92),
        (["last winter", "winter 2025"], "2024-12-01", 90),
        (["in the past two weeks"], "2025-04-30", 15),
        (["seven days ago", "七天前", "上周三", "on Wednesday last week", "先週の水曜日"], "2025-05-07", 1),
        (["Qu'est-ce que j'ai fait hier ?", "ontem", "어제 뭐 했지?"], "2025-05-13", 1),
        (["前天", "一昨日", "the day before yesterday"], "2025-05-12", 1),
        (["我大前天买了什么？", "一昨々日", "vorvorgestern", "il y a trois jours"], "2025-05-11", 1),
        (["十五天前", "四月二十九日", "4월 29일"], "2025-04-29", 1),
        (
            ["我上上周买了什么？", "上上个礼拜", "两周前", "先々週", "the week before last", "vorletzte Woche"],
            "2025-04-28",
            7,
        ),
        (["上上个月", "先々月", "Summarise my March", "en mars", "em março"], "2025-03-01", 31),
        (["前年", "一昨年", "в позапрошлом году"], "2023-01-01", 365),
        (["How was my week?", "the last week", "last 7 days", "最近七天"], "2025-05-07", 8),
        (["since March", "seit März", "三月以来", "since 1 March 2025"], "2025-03-01", 75),
        (["since last week"], "2025-05-05", 10),
        (
            [
                *("2024-07-25/26", "2024-07-25/2024-07-26", "2024-07-25 to 2024-07-26", "25-26 July", "July 25–26"),
                *("between 25 and 26 July 2024", "July 25 to 26, 2024", "from July 25th through July 26th"),
                *("vom 25. bis 26. Juli", "entre el 25 y el 26 de julio", "du 25 au 26 juillet", "с 25 по 26 июля"),
                *("7月25日到26日", "2024年7月25至26日", "7月25日から7月26日まで"),
            ],
            "2024-07-25",
            2,
        ),
        (["from 30 December to 2 January", "between December 30 and January 2, 2025"], "2024-12-30", 4),
        (["between March and April", "from March to April 2025", "3月到4月"], "2025-03-01", 61),
        (["between 2022 and 2023"], "2022-01-01", 730),
    ],
)
def test_period_phrases_are_parsed(phrases, first_day, day_count):
    for phrase in phrases:
        start, end, _ = parse_period(phrase, NOW)
        assert (start.date(), (end - start).days, start.tzinfo) == (
            date.fromisoformat(first_day),
            day_count,
            NOW.tzinfo,
        ), phrase


@pytest.mark.parametrize(
    "text",
    [
        *("May I ask?", "the soldiers march", "in April's house", "31 February", "port 2024", "Am I free today?"),
        *("April and May are sisters", "pages 25-26", "目前天天下雨", "早上周会取消", "Was ist hier los?"),
    ],
)
def test_non_dates_have_no_period(text):
    assert parse_period(text, NOW) is None


@given(st.text() | st.lists(st.sampled_from(DATE_PIECES), max_size=8).map("".join))
def test_period_is_nonempty_or_none(text):
    period = parse_period(text, NOW)

    assert period is None or period[0] < period[1]


def test_seasons_follow_hemisphere_and_tense():
    assert parse_period("last summer", NOW.astimezone(ZoneInfo("Australia/Perth"))).start.date() == date(2024, 12, 1)
    assert [parse_period(text, NOW) for text in ("Since my last fall?", "What to plant in spring?")] == [None, None]


@given(st.text(max_size=200))
def test_greeting_with_content_is_not_small_talk(text):
    assert is_small_talk("Good morning!")
    assert not is_small_talk(f"Good morning! My kayak leaks. {text}")


def test_small_talk_and_follow_up_are_distinguished():
    assert is_small_talk("Thanks, goooood night!")
    assert not is_small_talk("and her?")
    assert is_follow_up("and her sister?")
    assert not is_follow_up("Where does my sister Paula keep her spare house keys?")
