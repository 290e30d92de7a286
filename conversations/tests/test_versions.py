from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from conversations.generation.reply_text import build_reply_text
from tests.support.chat import assert_ok, build_history, run_paused_in_thread


def test_regenerate_adds_version_and_keeps_later_messages(chat, model):
    model.queue_reply("First", "Later", "Second")
    reply = chat.send("Tell a joke")
    chat.send("And now something unrelated")

    regenerated = chat.regenerate(reply)

    assert [version["content"] for version in regenerated["versions"]] == ["First", "Second"]
    assert chat.list_texts() == ["Tell a joke", "Second", "And now something unrelated", "Later"]
    assert "unrelated" not in model.requests[-1].text
    assert "First" not in model.requests[-1].text
    assert chat.update_message(reply, version=0)["content"] == "First"


def test_failed_regeneration_keeps_old_version_current(chat, model):
    model.queue_reply("First")
    reply = chat.send("Tell a joke")
    model.queue_failure("overloaded")

    assert chat.post_action(reply, "regenerate").status_code == 502
    assert [version["content"] for version in chat.list_messages()[1]["versions"]] == ["First"]

    model.queue_reply("one two three four five six")
    model.queue_failure("ends_early")
    assert chat.post_action(reply, "regenerate").status_code == 502

    stored_reply = chat.list_messages()[1]
    assert (stored_reply["content"], stored_reply["version"]) == ("First", 0)
    assert stored_reply["versions"][1]["content"].startswith("one")


def test_continue_extends_reply_as_new_version(chat, model):
    model.queue_reply("The road went", "over the hill.")
    reply = chat.send("Tell a story")

    continued = assert_ok(chat.post_action(reply, "continue"))

    assert [version["content"] for version in continued["versions"]] == [
        "The road went",
        "The road went over the hill.",
    ]
    assert "The road went" in model.requests[-1].text


def test_edit_keeps_old_text_as_version(new_chat):
    chat = new_chat(messages=build_history("Teh cat"))

    edited = chat.update_message(chat.initial_messages[0], content="The cat")

    assert [version["content"] for version in edited["versions"]] == ["Teh cat", "The cat"]
    assert len(chat.update_message(edited, content="The cat")["versions"]) == 2


def test_prompt_excludes_hidden_and_deleted_messages(new_chat, model):
    chat = new_chat(messages=build_history("alpha", "bravo", "charlie", "delta"))
    chat.update_message(chat.initial_messages[0], hidden=True)
    chat.delete(chat.initial_messages[2])

    chat.send("echo")

    assert [word for word in ["alpha", "bravo", "charlie", "delta"] if word in model.requests[-1].text] == [
        "bravo",
        "delta",
    ]
    assert chat.list_texts()[:3] == ["alpha", "bravo", "delta"]


def test_invalid_change_reports_its_cause(new_chat):
    chat = new_chat(messages=build_history("Hello"))
    url = f"/api/messages/{chat.initial_messages[0]['id']}"

    assert "0 to 0" in chat.api.patch(url, {"version": 1}).json()["error"]
    assert chat.api.patch(url, {"version": -1}).json()["code"] == "version_out_of_range"
    assert chat.api.patch(url, {}).status_code == 400
    assert chat.post_action(chat.initial_messages[0], "regenerate").json()["code"] == "not_a_reply"


def test_streaming_reply_cannot_be_edited(chat, model):
    reply = chat.send("Hello")

    with run_paused_in_thread(model.pause_response(), chat.regenerate, reply):
        assert chat.api.patch(f"/api/messages/{reply['id']}", {"content": "Mine"}).status_code == 409


def test_continuation_separator_depends_on_script():
    assert build_reply_text("It was", "late.", "") == "It was late."
    assert build_reply_text("It was", ", though", "") == "It was, though"
    assert build_reply_text("天色", "已晚", "") == "天色已晚"


@given(st.sampled_from(["", "So far"]), st.text("Bo: \nx", max_size=12), st.sampled_from(["", "Bo"]))
def test_each_partial_text_is_prefix_of_next(prefix, output, name):
    partial_texts = [build_reply_text(prefix, output[:end], name, is_final=False) for end in range(len(output) + 1)]
    partial_texts.append(build_reply_text(prefix, output, name))

    assert all(later.startswith(earlier) for earlier, later in pairwise(partial_texts))
