"""A doubtful reply is withdrawn at once, and only a model's explicit verdict puts it back."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from conversations.models import Withdrawal
from memoryproject.llm.models import Usage
from tests.support.chat import assert_ok, run_paused_in_thread
from usermemory.learning.tests.fixtures import _embedder  # noqa: F401

SOURCE = "I stutter badly on the phone, so I avoid calls."
QUESTION = "Tips for public speaking?"
DOUBTFUL_REPLY = "Keep your slides simple, because the audience reads faster than it listens."
SELF_CONTAINED = {"details": "", "verdict": "self_contained"}


@pytest.fixture
def source(chat):
    return chat.send_turn(SOURCE)["message"]


@pytest.fixture
def turn(chat, source, model, worker):
    """A question and a reply that hiding `source` has withdrawn as doubtful. The review has not run yet."""
    model.queue_reply(DOUBTFUL_REPLY)
    turn = chat.send_turn(QUESTION)
    worker.run()
    chat.update_message(source, hidden=True)
    assert list(Withdrawal.objects.values_list("version__message", "doubtful")) == [(turn["replies"][0]["id"], True)]
    return turn


@pytest.fixture
def is_withdrawn(api, turn):
    return lambda: assert_ok(api.get(f"/api/messages/{turn['replies'][0]['id']}"))["withdrawn"]


def list_reviews(model):
    return [request.text for request in model.requests if request.schema_name == "ReplyReview"]


def test_self_contained_reply_returns_to_memory_after_one_review(chat, source, is_withdrawn, model, worker):
    model.queue_output("ReplyReview", SELF_CONTAINED)
    assert is_withdrawn()
    worker.run()
    assert not is_withdrawn()

    chat.delete(source)
    assert is_withdrawn()
    worker.poll_and_run()

    [prompt] = list_reviews(model)
    assert not is_withdrawn()
    assert QUESTION in prompt and DOUBTFUL_REPLY in prompt and "stutter" not in prompt
    assert Usage.objects.filter(purpose="forgetting").count() == 1


@pytest.mark.parametrize(("failure", "review_count"), [(None, 1), ("garbage", 3), ("cut_off", 3)])
def test_minimal_or_failed_answer_leaves_reply_withdrawn(is_withdrawn, model, worker, failure, review_count):
    if failure:
        model.queue_failure(failure, times=10, schema_name="ReplyReview")
    for hours in range(5):
        with time_machine.travel(timezone.now() + timedelta(hours=hours)):
            worker.poll_and_run()
    assert is_withdrawn() and len(list_reviews(model)) == review_count


def test_review_waits_for_learning_memory_and_a_capable_model(api, is_withdrawn, model, worker, settings):
    model.queue_output("ReplyReview", SELF_CONTAINED)
    assert_ok(api.patch("/api/account", {"learning_paused": True}, format="json"))
    worker.poll_and_run()
    assert_ok(api.patch("/api/account", {"learning_paused": False}, format="json"))
    settings.MEMORY_ENABLED = False
    worker.poll_and_run()
    settings.MEMORY_ENABLED = True
    api_key, settings.ANTHROPIC_API_KEY = settings.ANTHROPIC_API_KEY, ""  # Leaves only the starter model.
    worker.poll_and_run()
    assert is_withdrawn() and not Usage.objects.filter(purpose="forgetting").exists()

    settings.ANTHROPIC_API_KEY = api_key
    worker.poll_and_run()
    assert not is_withdrawn()


def test_certain_withdrawal_is_never_reviewed(api, chat, model, worker):
    model.queue_output("ReplyReview", lambda request: SELF_CONTAINED)
    sources = [chat.send_turn(text)["message"] for text in (SOURCE, "My dog is called Biscuit.")]
    model.queue_reply(f"{DOUBTFUL_REPLY} Rehearse to Biscuit.")
    reply = chat.send(QUESTION)
    for source in sources:
        chat.update_message(source, hidden=True)
    assert sorted(Withdrawal.objects.values_list("doubtful", flat=True)) == [False, True]

    worker.poll_and_run()

    assert assert_ok(api.get(f"/api/messages/{reply['id']}"))["withdrawn"] and not list_reviews(model)


@pytest.mark.parametrize("removal", ["forget", "delete"])
def test_review_omits_removed_question(chat, turn, model, worker, removal):
    getattr(chat, removal)(turn["message"])
    Withdrawal.objects.update(doubtful=True)
    worker.poll_and_run()
    [prompt] = list_reviews(model)
    assert "<message>" not in prompt and "public speaking" not in prompt


def test_review_redacts_secrets(chat, turn, model, worker):
    chat.update_message(turn["message"], content=f"{QUESTION} My password is Xk29!vbq7Lm.")
    worker.poll_and_run()
    [prompt] = list_reviews(model)
    assert QUESTION in prompt and "Xk29" not in prompt


def test_verdict_lifts_nothing_if_question_changed_during_review(chat, turn, is_withdrawn, model, worker):
    model.queue_output("ReplyReview", SELF_CONTAINED)
    with run_paused_in_thread(model.pause_response(after_words=0, schema_name="ReplyReview"), worker.run):
        chat.update_message(turn["message"], content=f"{QUESTION} Be brief.")
    worker.poll_and_run()
    assert is_withdrawn() and len(list_reviews(model)) == 1
