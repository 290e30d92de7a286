"""A newer ChatGPT export selects a different branch of an imported chat."""

from hypothesis import HealthCheck, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from conversations.imports.models import Import
from conversations.models import Conversation

from .samples import build_chatgpt_tree, build_node, get_selected_texts, parse_content

OAK = [
    build_node("q", "root", "user", "Which wood for the kitchen?"),
    build_node("oak", "q", "assistant", "Oak.", 1),
    build_node("why", "oak", "user", "Why oak?", 2),
]
ASH = [build_node("ash", "q", "assistant", "Ash.", 3), build_node("buy", "ash", "user", "Where to buy it?", 4)]
OAK_TEXTS = ["Which wood for the kitchen?", "Oak.", "Why oak?"]
ASH_TEXTS = ["Which wood for the kitchen?", "Ash.", "Where to buy it?"]


def build_export(nodes, leaf):
    return [build_chatgpt_tree("a", nodes, current_node=leaf)]


def test_new_branch_is_forked_and_both_continue_independently(importer):
    importer(build_export(OAK, "why"))

    job = importer(build_export(OAK + ASH, "buy"))

    assert (importer.list_texts(), job["conversations"], job["messages"]) == ([OAK_TEXTS, ASH_TEXTS], 1, 1)
    assert importer.search_memory("kitchen") == ["Which wood for the kitchen?"]
    new_nodes = [
        build_node("hard", "why", "assistant", "It is hard.", 5),
        build_node("mill", "buy", "assistant", "At the mill.", 6),
    ]
    for leaf in ["hard", "mill", "hard"]:
        importer(build_export(OAK + ASH + new_nodes, leaf))
    assert importer(build_export(OAK, "why"))["messages"] == 0
    assert importer.list_texts() == [[*OAK_TEXTS, "It is hard."], [*ASH_TEXTS, "At the mill."]]


def test_undo_removes_fork(importer):
    importer(build_export(OAK, "why"))
    job = importer(build_export(OAK + ASH[:1], "ash"))
    assert importer.list_texts() == [OAK_TEXTS, ASH_TEXTS[:2]]

    importer.undo_import(job)

    assert (importer.list_texts(), importer.search_memory("kitchen")) == ([OAK_TEXTS], OAK_TEXTS[:1])


def test_new_version_of_last_message_does_not_fork(importer):
    older = build_export([*OAK[:2], ASH[0]], "ash")
    importer(older)

    job = importer(build_export([*OAK[:2], ASH[0], OAK[2]], "why"))
    importer(older)
    assert importer.list_texts() == [OAK_TEXTS]

    importer.undo_import(job)
    assert importer.list_texts() == [ASH_TEXTS[:2]]


def test_fork_does_not_restore_deleted_messages(importer):
    importer(build_export(OAK, "why"))
    [chat] = importer.list_chats()
    chat.delete(chat.list_messages()[0])

    importer(build_export(OAK + ASH, "buy"))
    importer(build_export(OAK + ASH, "buy"))

    assert importer.list_texts() == [OAK_TEXTS[1:], ASH_TEXTS[1:]]


def test_late_switch_in_long_chat_creates_one_fork(importer, settings):
    settings.MEMORY_ENABLED = False
    nodes = [
        build_node(f"n{index}", f"n{index - 1}" if index else "root", "user", f"Line {index}", index)
        for index in range(1003)
    ]
    importer(build_export(nodes, "n1002"))

    job = importer(
        build_export([*nodes, build_node("x", "n1000", "user", "Edited"), build_node("y", "x", "user", "Then")], "y")
    )

    tails = [
        [*chat.messages.order_by("position").values_list("current__content", flat=True)][1000:]
        for chat in Conversation.objects.order_by("pk")
    ]
    assert tails == [["Line 1000", "Line 1001", "Line 1002"], ["Line 1000", "Edited", "Then"]]
    assert (job["conversations"], job["messages"]) == (1, 1)


@examples(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=3), min_size=2, max_size=4))
def test_every_chat_is_a_path_through_growing_tree(importer, settings, rounds):
    settings.MEMORY_ENABLED = False
    Import.objects.all().delete()
    Conversation.objects.all().delete()
    nodes, paths, exports = [], {"root": []}, []
    for steps_back in rounds:
        for back in steps_back:
            parent, key = [*paths][-1 - back % len(paths)], f"n{len(nodes)}"
            nodes.append(build_node(key, parent, ["user", "assistant"][len(paths[parent]) % 2], key))
            paths[key] = [*paths[parent], key]
        exports.append(build_export([*map(dict, nodes)], key))
        assert importer(exports[-1])["status"] == "done"
        assert get_selected_texts(*parse_content(exports[-1])) in (texts := importer.list_texts())
        assert all(chat_texts in paths.values() for chat_texts in texts)

    importer(exports[0])
    assert importer.list_texts() == texts
