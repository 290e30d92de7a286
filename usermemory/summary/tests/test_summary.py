import re

import pytest

from tests.support.chat import Chat, assert_ok, build_history, run_paused_in_thread
from tests.support.learning import filter_requests, get_last_prompt
from tests.support.users import create_api_client

PADDING = " and so the long day went on" * 12


@pytest.fixture(autouse=True)
def small_window(settings):
    settings.CHAT_CONTEXT_TOKENS, settings.MEMORY_SOURCES = 3_000, ["usermemory.summary.source.summary"]
    settings.RECALL_EMBEDDER = ""


@pytest.fixture
def long_chat(new_chat, model, worker):
    """Return a factory of chats whose summaries list the events in the model's input."""
    model.queue_output("Summary", lambda request: {"summary": " ".join(re.findall(r"event\d+", request.text))})

    def long_chat(count=40, **fields):
        chat = new_chat(messages=build_history(*(f"event{number}{PADDING}" for number in range(count))), **fields)
        chat.send("Go on")
        worker.run()
        return chat

    return long_chat


def list_parts(chat):
    return assert_ok(chat.api.get(f"{chat.url}/summary"))["results"]


def send_and_get_summary(chat, model, text="And then?"):
    chat.send(text)
    return get_last_prompt(model).partition("<story_so_far>")[2].partition("</story_so_far>")[0]


def test_short_chat_has_no_summary(long_chat, model):
    assert (list_parts(long_chat(4)), filter_requests(model, "Summary")) == ([], [])


def test_summary_and_window_cover_all_events_and_summary_is_stable(long_chat, model, worker):
    chat = long_chat()
    first = send_and_get_summary(chat, model)
    assert "event0 " in first
    assert re.findall(r"event\d+", get_last_prompt(model)) == [f"event{number}" for number in range(40)]

    worker.poll_and_run()
    assert (send_and_get_summary(chat, model), len(filter_requests(model, "Summary"))) == (first, 1)


def test_long_summary_is_condensed_and_edit_rebuilds_only_its_range(long_chat, model, worker, settings):
    settings.SUMMARY_TOKENS = 400
    model.queue_output(
        "Summary", lambda request: {"summary": " ".join(re.findall(r"event\d*0\b|changed", request.text)) + PADDING}
    )
    chat = long_chat(450)
    range_requests = [request for request in filter_requests(model, "Summary") if "<chat>" in request.text]
    assert len(list_parts(chat)) < len(range_requests)
    assert "event10 " in str(list_parts(chat))

    chat.update_message(chat.initial_messages[10], content="changed")
    assert "event10 " not in str(list_parts(chat))
    worker.run()
    assert "changed" in send_and_get_summary(chat, model)
    assert (
        len([request for request in filter_requests(model, "Summary") if "<chat>" in request.text])
        == len(range_requests) + 1
    )


@pytest.mark.parametrize("action", ["delete", "forget"])
def test_removed_message_is_excluded_from_summary(long_chat, model, worker, action):
    chat = long_chat()
    getattr(chat, action)(chat.initial_messages[3])
    assert list_parts(chat) == []
    worker.run()
    assert list_parts(chat)[0]["text"].startswith("event0 event1 event2 event4")


def test_summary_is_discarded_if_source_changes_during_generation(long_chat, model, worker):
    chat = long_chat()
    chat.update_message(chat.initial_messages[3], hidden=True)
    with run_paused_in_thread(model.pause_response(schema_name="Summary"), worker.run):
        chat.update_message(chat.initial_messages[3], hidden=False)
        chat.delete(chat.initial_messages[1])
    assert list_parts(chat)[0]["text"].startswith("event0 event2 event3")


def test_edited_part_enters_prompt_and_is_not_overwritten(api, stranger, long_chat, model, worker):
    chat = long_chat()
    url = f"/api/summary-parts/{list_parts(chat)[0]['id']}"
    assert (
        create_api_client(stranger).patch(url, {"text": "x"}).status_code
        == create_api_client(stranger).get(f"{chat.url}/summary").status_code
        == 404
    )
    assert_ok(api.patch(url, {"text": "They crossed the river."}))
    worker.poll_and_run()
    assert send_and_get_summary(chat, model).endswith("\nThey crossed the river.\n")

    assert_ok(api.post(f"{url}/rewrite"))
    worker.run()
    assert list_parts(chat)[0]["text"].startswith("event0")
    assert_ok(api.delete(f"/api/summary-parts/{list_parts(chat)[0]['id']}"))
    worker.poll_and_run()
    chat.update_message(chat.initial_messages[3], content="Something else")
    worker.run()
    assert "event0" not in send_and_get_summary(chat, model)


def test_rebuilt_part_keeps_user_sentences_as_note(api, long_chat, model, worker):
    chat = long_chat()
    [part] = list_parts(chat)
    assert_ok(api.patch(f"/api/summary-parts/{part['id']}", {"text": f"{part['text']}\nThey crossed the river."}))
    chat.delete(chat.initial_messages[3])
    assert [(item["text"], item["outdated"]) for item in list_parts(chat)] == [("They crossed the river.", True)]

    worker.run()
    assert re.search(r"event2 event4 .*note.*They crossed the river", send_and_get_summary(chat, model), re.DOTALL)
    assert_ok(api.delete(f"/api/summary-parts/{list_parts(chat)[1]['id']}"))
    assert [item["outdated"] for item in list_parts(chat)] == [False]


def test_prompt_covers_all_events_and_summary_changes_only_with_window(long_chat, model, worker, settings):
    settings.SUMMARY_TOKENS = 300
    model.queue_output(
        "Summary", lambda request: {"summary": " ".join(re.findall(r"event\d+", request.text)) + PADDING}
    )
    chat, summaries = long_chat(8), set()
    for number in range(8, 26):
        model.queue_reply(PADDING * 2)
        summary = send_and_get_summary(chat, model, f"event{number}{PADDING}")
        assert re.findall(r"event\d+", get_last_prompt(model)) == [f"event{item}" for item in range(number + 1)]
        summaries.add((summary, len(re.findall("event", summary))))
        worker.run()
    assert len(summaries) == len({count for _, count in summaries}) > 3
    assert any("<earlier_summaries>" in request.text for request in filter_requests(model, "Summary"))


def test_history_beyond_reach_is_sampled_in_few_calls(long_chat, model, settings):
    settings.SUMMARY_REACH = 20
    chat = long_chat(400)
    assert (list_parts(chat)[0]["first_position"], len(filter_requests(model, "Summary"))) == (0, 2)
    event_numbers = [int(item) for item in re.findall(r"event(\d+)", list_parts(chat)[0]["text"])]
    assert event_numbers[0] < 10 < 300 < event_numbers[-1]


def test_new_member_gets_no_summary_of_unwitnessed_messages(api, long_chat, character, model):
    chat = long_chat(characters=[character("Mira")])
    assert_ok(api.post(f"{chat.url}/members", {"character": character("Oswin")}))
    assert "event0" in send_and_get_summary(chat, model, "Mira?")
    send_and_get_summary(chat, model, "Oswin?")
    assert "event0" not in get_last_prompt(model)


def test_regenerated_reply_excludes_later_summary(long_chat, model):
    chat = long_chat(80)
    chat.regenerate(chat.initial_messages[41])
    assert max(map(int, re.findall(r"event(\d+)", get_last_prompt(model)))) == 40


def test_fork_copies_summary_without_model_call(long_chat, model, worker):
    chat = long_chat()
    fork = chat.fork(chat.list_messages()[-1])
    assert "event0" in send_and_get_summary(fork, model)
    worker.run()
    assert len(filter_requests(model, "Summary")) == 1


def test_starter_model_summary_is_extractive(api, starter, worker):
    texts = [f"The ferry to Skerry number {number} sank in the storm.{PADDING}." for number in range(40)]
    chat = Chat(api, messages=build_history(*texts))
    chat.send("Go on")
    worker.run()
    lines = list_parts(chat)[0]["text"].splitlines()
    assert lines and all(line.partition(": ")[2] in " ".join(texts) for line in lines)
    assert filter_requests(starter, "Summary") == []


def test_chat_with_memory_off_is_not_summarised(new_chat, model, worker):
    chat = new_chat(messages=build_history(*(f"event{number}{PADDING}" for number in range(40))))
    chat.update(memory="off")
    chat.send("Go on")
    worker.poll_and_run()
    assert filter_requests(model, "Summary") == []

    chat.update(memory="on")
    chat.send("Go on")
    worker.run()
    assert filter_requests(model, "Summary")
