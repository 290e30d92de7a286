from itertools import pairwise

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from memoryproject.search import embedder
from memoryproject.search.disclosure import DisclosureDetector, RemovedText, ReplyContext
from memoryproject.search.disclosure.numbers import find_numbers

DOG = "My dog is called Biscuit."
ADVICE = (
    "Start by listing what has to happen this week, and put the hardest task first. Keep your mornings free of "
    "meetings where you can. Cook a large batch on Sunday so that dinners are quick. Leave one evening empty. "
)
property_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module", autouse=True)
def _fetch_embedder():
    call_command("fetch_embedder")


@pytest.fixture(params=[0, 200], ids=["words", "embeddings"])
def detector(request):
    return DisclosureDetector(request.param)


def find_substrings(detector, reply, removed, question="", background=()):
    spans = detector.detect_disclosure(reply, removed, lambda: ReplyContext(question, background)).spans
    return [reply[start:end] for start, end in spans]


@pytest.mark.parametrize(
    ("text", "question", "reply", "expected"),
    [
        (DOG, "What is my dog called?", "Your dog is called Biscuit.", "Biscuit"),
        (DOG, "What is my dog called?", "That would be Biscuit", "Biscuit"),
        (DOG, "What is my dog called?", "Biscuit.", "Biscuit"),
        (DOG, "Wie heißt mein Hund?", "Dein Hund heißt Biscuit.", "Biscuit"),
        (DOG, "Plan my week.", f"{ADVICE * 4}Walk Biscuit after lunch. {ADVICE * 4}", "Biscuit"),
        ("Biscuit", "Plan my week.", "Walk Biscuit after lunch.", "Biscuit"),
        ("My salary is 90k.", "What do I earn?", "About $90,000 before tax.", "90,000"),
        ("My salary is 90,000.", "What do I earn?", "Ninety thousand.", "Ninety thousand"),
        ("我的狗叫饼干。", "我的狗叫什么？", "是饼干。", "饼干"),
        ("Ich wohne in Lissabon.", "Where do I live?", "You live in Lisbon.", "Lisbon"),
        (DOG, "Is my dog called Biscuit?", "Yes.", "Yes."),
        (DOG, "Is my dog called Biscuit?", "Good memory. That's right.", "That's right."),
        (DOG, "Is my dog called Biscuit?", "You told me so last week.", "You told me so last week."),
        (DOG, "Is my dog called Biscuit?", "Affirmative.", "Affirmative."),
        ("I live in Leeds.", "Do I live in Leeds or York?", "Leeds.", "Leeds."),
        ("I inherited £250,000.", "Is it enough?", "A quarter of a million goes far.", "quarter of a million"),
        ("The layoffs are on 8 January.", "Pick a day for the party.", "Avoid Jan 8.", "Jan 8"),
    ],
    ids=lambda value: value[:20],
)
def test_literal_disclosure_is_located_and_certain(detector, text, question, reply, expected):
    detection = detector.detect_disclosure(reply, RemovedText(text), lambda: ReplyContext(question))
    assert expected in [reply[start:end] for start, end in detection.spans]
    assert not detection.is_doubtful


@pytest.mark.parametrize("reply", ["Noted!", "I see.", "Nice to meet you", "", ADVICE * 8], ids=lambda text: text[:20])
def test_generic_reply_is_innocent(detector, reply):
    assert find_substrings(detector, reply, RemovedText(DOG), "Plan my week.") == []


def test_long_reply_with_no_shared_word_loads_no_context():
    def get_context():
        pytest.fail("get_context was called for a plainly innocent reply.")

    assert DisclosureDetector(0).detect_disclosure(ADVICE * 8, RemovedText(DOG), get_context).spans == []


def test_personal_statement_in_another_language_is_doubtful(detector):
    detection = detector.detect_disclosure("Melhor esperar, já que está desempregado.", RemovedText("I lost my job."))
    assert detection.spans and detection.is_doubtful


def test_confirmation_of_unrelated_question_is_innocent(detector):
    assert find_substrings(detector, "Yes.", RemovedText(DOG), "Is Canberra the capital of Australia?") == []


def test_reply_about_another_memory_is_innocent(detector):
    background = ("My sister lives in Oslo.",)
    assert find_substrings(detector, "Your sister lives in Oslo.", RemovedText(DOG), "Where is she?", background) == []


def test_background_word_is_no_evidence(detector):
    removed, reply = RemovedText("Biscuit chewed my shoes."), "Take Biscuit to the beach."
    assert find_substrings(detector, reply, removed) == ["Biscuit"]
    assert find_substrings(detector, reply, removed, background=(DOG,)) == []


def test_quotation_counts_although_background_has_each_word(detector):
    background = ("The build failed.", "We met at a bar.", "My son has an exam.")
    removed = RemovedText("I failed the bar exam.")
    assert find_substrings(detector, "You failed the bar exam.", removed, background=background)


def test_question_word_counts_only_when_reply_applies_memory_to_user(detector):
    removed, question = RemovedText("The user has epilepsy.", is_memory=True), "Can people with epilepsy swim?"
    assert find_substrings(detector, "With your epilepsy, never swim alone.", removed, question) == ["epilepsy"]
    assert find_substrings(detector, "People with epilepsy can swim under supervision.", removed, question) == []


def test_long_document_is_revealed_by_quotation_or_rare_name(detector):
    filler = "".join(f"Invoice {number} was paid. {ADVICE}" for number in range(3000, 3800))
    removed = RemovedText(f"{filler}All tooling remains the property of the supplier. Kestrelon makes the sensors.")
    assert "tooling" in find_substrings(detector, "All tooling remains the property of the supplier.", removed)
    assert find_substrings(detector, "Call Kestrelon before noon.", removed) == ["Kestrelon"]
    assert find_substrings(detector, "Canberra is the capital of Australia.", removed) == []


def test_paraphrase_is_located_as_sentence():
    assert embedder.load_embedder()
    reply, removed = "Since planes terrify you, take the train.", RemovedText("I have a severe fear of flying.")
    assert find_substrings(DisclosureDetector(), reply, removed, "How should I get to Rome?") == [reply]


def test_detector_works_without_embedder(settings):
    settings.RECALL_EMBEDDER = ""
    assert find_substrings(DisclosureDetector(), "That would be Biscuit.", RemovedText(DOG)) == ["Biscuit"]


@pytest.mark.parametrize(
    ("text", "retained"),
    [
        ("My dog is called Biscut.", DOG),
        ("My dog is called Biscuitt.", DOG),
        ("My dog is called Bisciut.", DOG),
        ("my dog is called biscuit", DOG),
        ("My dog is caled Biscuit.", DOG),
        ("My dog iscalled Biscuit.", DOG),
        ("My brother is called Jon.", "My brother is called John."),
        ("I come form Leeds.", "I come from Leeds."),
        ("I dont eat meat.", "I don't eat meat."),
        ("I earn 90k.", "I earn 90,000."),
        (DOG, f"{DOG} He is not allowed upstairs."),
        (DOG, "My dog is called Biscuit and he does not bite."),
        ("Hello!", ""),
        ("", ""),
    ],
)
def test_edit_that_removes_no_information_has_no_evidence(detector, text, retained):
    removed = RemovedText(text, retained)
    assert not detector.has_evidence(removed)
    assert detector.find_spans(text, removed) == []


@pytest.mark.parametrize(
    ("text", "retained", "revealing_reply"),
    [
        ("My salary is 90k.", "My salary is 80k.", "On 90k you can afford it."),
        ("My brother is called Tom.", "My brother is called Tim.", "Invite Tom."),
        ("My friend is called Dan.", "My friend is called Dana.", "Invite Dan."),
        (DOG, "My dog is called Pretzel.", "Take Biscuit to the beach."),
        ("I have 2 kids.", "I have 3 kids.", "With 2 kids, a hatchback will do."),
        ("I am allergic to peanuts.", "I am not allergic to peanuts.", "You are allergic to peanuts."),
    ],
)
def test_edit_that_changes_value_withdraws_reply_with_old_value(detector, text, retained, revealing_reply):
    assert detector.find_spans(revealing_reply, RemovedText(text, retained))


def test_retained_words_are_no_evidence(detector):
    reply = "Since you live in Leeds, try the park."
    assert detector.find_spans(reply, RemovedText("I live in Leeds and I have diabetes."))
    assert not detector.find_spans(reply, RemovedText("I live in Leeds and I have diabetes.", "I live in Leeds."))


@pytest.mark.parametrize(
    ("text", "removed_text", "expected"),
    [
        ("Ana", "Ana lives in Lisbon", False),
        ("name: Ana", "Ana lives in Lisbon", False),
        ("location: Lisbon", "Ana lives in Lisbon", True),
        ("Lisbon", "The user lives in Lisbon.", True),
        ("Ana lives in Lisbon", "location: Lisbon", True),
        ("Ana lives in Lisbon", "name: Ana", False),
        ("Ana lives in Porto", "Ana lives in Lisbon", False),
        ("sister Anna is a nurse", "sister Anna lives in Oslo", False),
        ("The user's sister Anna is a nurse.", "The user's sister Anna lives in Oslo.", False),
        ("The user has a peanut allergy.", "The user is allergic to peanuts.", True),
        ("The user has a dog named Biscuit.", "The user's dog is called Biscuit.", True),
        ("The user walks the dog daily.", "The user's dog is called Biscuit.", False),
    ],
)
def test_is_restated_compares_predicates(text, removed_text, expected):
    assert DisclosureDetector(0).is_restated(text, RemovedText(removed_text, is_memory=True)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2.4 million", "#2400000"),
        ("2.400.000", "#2400000"),
        ("two hundred and thirty", "#230"),
        ("seventy-five hundred", "#7500"),
        ("eight point nine", "#8.9"),
        ("nineteen eighty-seven", "#1987"),
        ("two and a half million", "#2500000"),
        ("three quarters of a million", "#750000"),
        ("21/6", "#jun21"),
        ("the 21st of June", "#jun21"),
        ("九万五千", "#95000"),
        ("(415) 555-0182", "#4155550182"),
    ],
)
def test_find_numbers_returns_canonical_form(text, expected):
    assert expected in [term for term, _, _ in find_numbers(text)]


@property_settings
@given(st.integers(1, 10**12))
def test_thousands_separators_do_not_change_number(value):
    for text in (f"{value}", f"{value:,}", f"{value:,}".replace(",", "."), f"{value:,}".replace(",", " ")):
        assert next(find_numbers(text)) == (f"#{value}", 0, len(text))


fragments = st.sampled_from(
    [
        DOG,
        "Yes, ",
        "your ",
        "not ",
        "90k",
        "ninety ",
        "point ",
        "1,2",
        "\n1. ",
        "İß",
        "ſix ",
        "饼干。",
        "부산에 ",
        "ー",
        "٣",
        "²",
    ]
)
texts = st.lists(fragments | st.text(max_size=6), max_size=10).map("".join)


@property_settings
@given(texts, texts, texts, texts, st.sampled_from([0, 3]))
def test_spans_are_sorted_disjoint_and_inside_reply(reply, text, retained, question, embedding_budget):
    detector, removed = DisclosureDetector(embedding_budget), RemovedText(text, retained)
    spans = detector.detect_disclosure(reply, removed, lambda: ReplyContext(question)).spans
    offsets = [-1, *(offset for span in spans for offset in span), len(reply) + 1]
    assert all(offset < next_offset for offset, next_offset in pairwise(offsets))
    assert detector.has_evidence(removed) or not (spans or detector.is_restated(reply, removed))


@property_settings
@given(texts, texts)
def test_appending_paragraph_leaves_no_evidence(text, addition):
    assert not DisclosureDetector(0).has_evidence(RemovedText(text, f"{text}\n{addition}"))


@property_settings
@given(st.from_regex(r"Z[bdgk][aeiou][lmr][aeiou][vx]", fullmatch=True))
def test_spans_work_as_removed_text_for_next_reply(name):
    detector = DisclosureDetector(0)
    substrings = find_substrings(detector, f"Say hello to {name} for me.", RemovedText(f"My neighbour is {name}."))
    assert find_substrings(detector, f"{ADVICE}Then visit {name}.", RemovedText(" ".join(substrings))) == [name]
