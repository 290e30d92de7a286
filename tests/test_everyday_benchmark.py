from datetime import date

import pytest

from benchmarks.everyday.dataset import Question, load_chats, load_questions
from benchmarks.everyday.scoring import UNANSWERABLE_KIND, find_faults, list_missing


@pytest.mark.parametrize("today", [date(2027, 1, 9), date(2027, 3, 1), date(2028, 2, 29), date(2027, 10, 31)])
def test_every_question_is_answerable_from_past_chats_and_not_from_its_own_text(today):
    chats, questions = load_chats(today), load_questions(today)
    history = "\n".join(f"{chat.started_at.date()} {' '.join(chat.texts)}" for chat in chats)
    assert (len(questions), (today - chats[-1].started_at.date()).days, chats[-1].is_filler) == (100, 1, False)
    for question in questions:
        if question.kind != UNANSWERABLE_KIND:
            assert (list_missing(question, history), bool(find_faults(question, question.text))) == ([], True)


def test_forbidden_item_is_allowed_only_in_sentence_with_its_exception():
    question = Question("current", "Where do I work?", ["brewery|brewhouse"], ["mill unless before|until"])
    assert find_faults(question, "At the **Brewery**. Before that, the mill.") == []
    assert find_faults(question, "At the mill. You asked before.") == ["lacks brewery|brewhouse", "has mill"]
