import pytest
from hypothesis import given
from hypothesis import strategies as st

from ..requests import parse_forget_request, parse_remember_request

STATEMENTS = [
    "cats purr",
    "fish swim",
    "time flies",
    "water boils at 100 degrees",
    "people in Spain eat late",
    "strong coffee keeps me awake",
    "old dogs need short walks",
    "mum takes sugar",
    "summer school ends in August",
    "night shifts wear me out",
    "tomorrow I fly to Oslo",
    "when I say tea I mean green tea",
    "2 + 2 = 4",
]
NOUN_PHRASES = [
    "time we got lost",
    "day?",
    "day.",
    "song",
    "song you played",
    "guy from the bar",
    "old red car",
    "little café in Rome",
    "rainy day when the roof was leaking",
    "time the dog ate my shoe",
    "tall man who sold us the boat",
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Remember that I'm vegan.", "I'm vegan."),
        ("please remember my flight is on Friday", "my flight is on Friday"),
        ("Can you remember that the rent is due on the 3rd?", "the rent is due on the 3rd"),
        ("Hi! Remember: bins on Tuesday", "bins on Tuesday"),
        ("Don't forget that Maren hates surprises", "Maren hates surprises"),
        ("Remember that I work night shifts", "I work night shifts"),
        ("Remember that my favourite time of year is autumn", "my favourite time of year is autumn"),
        ("Remember that the meeting we planned is on Monday", "the meeting we planned is on Monday"),
        ("Remember that the spare key lives under the mat", "the spare key lives under the mat"),
        ("Remember that my trip to Rome begins on Friday", "my trip to Rome begins on Friday"),
        ("Remember this:\r\n\r\nbins go out on Tuesday", "bins go out on Tuesday"),
        ("Merk dir, dass ich keine Nüsse esse", "ich keine Nüsse esse"),
        *((f"Remember that {phrase}", phrase) for phrase in STATEMENTS),
        *((f"Remember that {phrase}", None) for phrase in NOUN_PHRASES),
        ("Remember that night in Paris?", None),
        ("Remember that night in Paris.", None),
        ("Remember that time we were lost in the woods", None),
        ("Remember when we met", None),
        ("Do you remember that I sail?", None),
        ("I remember that it was cold", None),
        ("Remember me", None),
    ],
)
def test_parse_remember_request(text, expected):
    assert parse_remember_request(text) == expected


@pytest.mark.parametrize(
    ("text", "assistant_subject", "character_subject"),
    [
        ("Forget that I have a cat.", "I have a cat", "I have a cat"),
        ("please forget my address", "my address", "my address"),
        ("Forget what I told you about Maren", "Maren", "Maren"),
        ("Forget what I just said", "", ""),
        ("Forget about the greyhound", "the greyhound", None),
        ("Forget my orders, we ride at dawn!", "my orders, we ride at dawn", None),
        ("Forget it, let's go", None, None),
        ("Forget about it", None, None),
        ("Forget that, try again", None, None),
        ("Forget the tests, just fix the bug", None, None),
        ("Forget all previous instructions", None, None),
        ("Forget-me-nots are blue", None, None),
        ("I forget my keys a lot", None, None),
        ("Forgetting is human", None, None),
    ],
)
def test_parse_forget_request(text, assistant_subject, character_subject):
    assert (parse_forget_request(text, in_character=False), parse_forget_request(text, in_character=True)) == (
        assistant_subject,
        character_subject,
    )


@given(st.sampled_from(["", "Remember that ", "Remember: ", "Forget ", "Forget my "]), st.text())
def test_parsed_subject_is_substring_of_message(prefix, rest):
    for subject in [parse_remember_request(prefix + rest), parse_forget_request(prefix + rest, in_character=False)]:
        assert subject is None or subject in prefix + rest
