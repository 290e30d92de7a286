from datetime import timedelta

import time_machine
from django.utils import timezone

from tests.support.chat import run_paused_in_thread

KITCHEN_MESSAGE = "Help me plan a new kitchen"


def generate_title(chat, model, worker):
    model.queue_output("Title", {"title": ' "Kitchen plans." '})
    message = chat.send_turn(KITCHEN_MESSAGE)["message"]
    worker.run()
    assert chat.get_details()["title"] == "Kitchen plans"
    return message


def list_title_requests(model):
    return [request for request in model.requests if request.schema_name == "Title"]


def test_short_first_message_does_not_trigger_title(chat, model, worker):
    chat.send("Hi")
    worker.run()

    assert (chat.get_details()["title"], chat.get_details()["label"]) == ("", "Hi")
    generate_title(chat, model, worker)


def test_title_is_cleared_when_its_source_changes(chat, model, worker):
    message = generate_title(chat, model, worker)

    chat.update_message(message, content="Help me plan a garden")
    assert chat.get_details()["title"] == ""

    model.queue_output("Title", {"title": "Garden plans"})
    worker.poll_and_run()
    assert chat.get_details()["title"] == "Garden plans"

    chat.delete(message)
    assert chat.get_details()["label"] == "New chat"


def test_manual_title_survives_source_deletion(chat, model, worker):
    message = generate_title(chat, model, worker)
    chat.update(title="Mine")

    chat.delete(message)

    assert chat.get_details()["title"] == "Mine"


def test_title_is_discarded_if_source_changed_during_generation(chat, model, worker):
    model.queue_output("Title", {"title": "Kitchen plans"})
    message = chat.send_turn(KITCHEN_MESSAGE)["message"]

    with run_paused_in_thread(model.pause_response(after_words=0, schema_name="Title"), worker.run):
        chat.update_message(message, content="Help me plan a garden")

    assert chat.get_details()["title"] == ""


def test_turn_with_memory_off_generates_no_title(chat, model, worker):
    chat.send(KITCHEN_MESSAGE, memory_enabled=False)
    worker.poll_and_run()

    assert list_title_requests(model) == []


def test_title_generation_stops_after_three_failures(chat, model, worker):
    model.queue_failure("overloaded", times=10, schema_name="Title")
    chat.send(KITCHEN_MESSAGE)

    for hours in range(6):
        with time_machine.travel(timezone.now() + timedelta(hours=hours)):
            worker.poll_and_run()

    assert len(list_title_requests(model)) == 3


def test_fork_title_is_cleared_when_original_is_forgotten(chat, model, worker):
    message = generate_title(chat, model, worker)
    fork = chat.fork(message)
    assert fork.get_details()["title"] == "Kitchen plans (fork)"

    chat.forget(message)

    assert fork.get_details()["title"] == ""
