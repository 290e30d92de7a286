"""Removed text does not come back through the replies that repeated it, with every real source switched on."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conversations.models import Version
from conversations.provenance.keys import SourceKind
from conversations.provenance.traversal import MAX_FULLY_ANALYZED_COUNT
from tests.support.account import download_export
from tests.support.chat import Chat, assert_ok, build_history, run_paused_in_thread
from tests.support.learning import (
    build_fact,
    build_profile_change,
    get_last_prompt,
    get_profile,
    list_fact_contents,
    list_facts,
    queue_facts,
    queue_profile_changes,
)
from tests.support.server import wait_until
from tests.support.users import create_api_client
from usermemory.learning.tests.fixtures import _embedder, character, learn  # noqa: F401
from usermemory.summary.models import SummaryPart

SOURCE = "My dog is called Biscuit."
ECHO = "Your dog is called Biscuit."
QUESTION = "What is my dog called?"


@pytest.fixture
def build_prompt(api, model, worker):
    """Returns the prompt of a question in a new chat, which is then deleted."""

    def build_prompt(question=QUESTION, client=api, **fields):
        worker.poll_and_run()
        chat = Chat(client, **fields)
        chat.send(question, memory_max_results=20)
        assert_ok(client.delete(chat.url))
        return get_last_prompt(model)

    return build_prompt


@pytest.fixture
def echo(new_chat, model, worker):
    """Asks in a new chat, where the model answers `text`. Returns that reply."""

    def echo(text=ECHO, question=QUESTION, **fields):
        worker.run()
        model.queue_reply(text)
        reply = new_chat(**fields).send(question)
        worker.run()
        return reply

    return echo


@pytest.fixture
def source(chat, worker):
    return chat.send_turn(SOURCE)["message"]


def reload(api, message):
    return assert_ok(api.get(f"/api/messages/{message['id']}"))


def is_withdrawn(api, message):
    return reload(api, message)["withdrawn"]


REMOVALS = {
    "forget": lambda chat, message: chat.forget(message),
    "delete": lambda chat, message: chat.delete(message),
    "hide": lambda chat, message: chat.update_message(message, hidden=True),
    "edit": lambda chat, message: chat.update_message(message, content="My dog is called Pretzel."),
    "delete chat": lambda chat, message: assert_ok(chat.api.delete(chat.url)),
    "hide chat": lambda chat, message: chat.update(memory="off"),
}


class TestRepeatingReplies:
    @pytest.mark.parametrize("removal", REMOVALS)
    def test_removal_withdraws_them_and_spares_the_others(self, api, chat, source, echo, build_prompt, removal):
        repeating, innocent = echo(), echo("Rinse the rice first.", "Can my dog eat rice?")
        assert innocent["remembered"] and ECHO in build_prompt()

        REMOVALS[removal](chat, source)

        assert (is_withdrawn(api, repeating), is_withdrawn(api, innocent)) == (True, False)
        assert "Biscuit" not in build_prompt()

    def test_withdrawal_follows_the_chain(self, api, chat, source, echo, build_prompt, model, new_chat):
        first = echo()
        model.queue_reply("Biscuit, as I said.")
        second = new_chat().send("Your dog is called what?", memory_max_results=1)
        # As if only the first reply had been recalled.
        Version.objects.filter(message=second["id"]).update(dependencies=[SourceKind.MESSAGE.build_key(first["id"])])

        chat.forget(source)

        assert is_withdrawn(api, second) and "Biscuit" not in build_prompt()

    def test_reply_that_never_had_the_text_stays(self, api, chat, source, echo, character):  # noqa: F811
        reply = echo("I once had a dog called Biscuit.", characters=[character("Mira")])
        chat.forget(source)
        assert not is_withdrawn(api, reply)

    def test_key_word_is_found_far_along_a_chat(self, new_chat):
        turns = [("How is rice cooked?", "Rinse the rice first.")] * (MAX_FULLY_ANALYZED_COUNT + 5)
        turns = [(SOURCE, "Noted."), *turns, ("Any plans for me?", "Take Biscuit out.")]
        chat = new_chat(messages=build_history(*(text for turn in turns for text in turn)))
        chat.forget(chat.initial_messages[0])
        assert [message["content"] for message in chat.list_messages() if message["withdrawn"]] == ["Take Biscuit out."]

    def test_typo_fix_withdraws_nothing(self, api, chat, echo):
        message = chat.send_turn("My dog is called Biscut.")["message"]
        reply = echo("Your dog is called Biscut.")
        assert reply["remembered"]
        chat.update_message(message, content=SOURCE)
        assert not is_withdrawn(api, reply)

    @pytest.mark.parametrize(
        ("removal", "undo"),
        [
            ("hide", lambda chat, message: chat.update_message(message, hidden=False)),
            ("edit", lambda chat, message: chat.update_message(message, version=0)),
            ("forget", lambda chat, message: assert_ok(chat.post_action(message, "remember"))),
            ("hide chat", lambda chat, message: chat.update(memory="on")),
        ],
    )
    def test_undoing_the_removal_restores_them(self, api, chat, source, echo, build_prompt, removal, undo):
        reply = echo()
        REMOVALS[removal](chat, source)
        assert is_withdrawn(api, reply)

        undo(chat, source)

        prompt = build_prompt()
        assert not reload(api, reply)["forgotten"] and ECHO in prompt and SOURCE in prompt

    def test_remember_again_restores_only_that_reply(self, chat, source, echo, build_prompt):
        reply = echo()
        chat.forget(source)
        assert not assert_ok(chat.post_action(reply, "remember"))["forgotten"]
        prompt = build_prompt()
        assert ECHO in prompt and SOURCE not in prompt

    def test_edit_continuation_and_fork_of_a_withdrawn_reply_stay_out(self, api, chat, source, echo, build_prompt):
        reply = echo()
        chat.delete(source)
        assert chat.update_message(reply, content="As you know, it is Biscuit.")["withdrawn"]
        assert assert_ok(chat.post_action(reply, "continue"))["withdrawn"]
        chat.fork(reply)
        assert "Biscuit" not in build_prompt()
        assert not chat.update_message(reply, content="I could not say.")["withdrawn"]

    def test_later_reply_in_the_chat_of_a_withdrawn_one(self, api, chat, source, echo, model):
        reply = echo("Give Biscuit a long walk by the canal.", "Any ideas for my dog?")
        chat.delete(source)
        other = Chat.from_id(api, reply["conversation"])
        model.queue_reply("Biscuit would love that.", "The canal is quiet in the morning.")
        assert [other.send(text)["withdrawn"] for text in ["Good idea.", "When should I go?"]] == [True, False]

    @pytest.mark.parametrize("text", [ECHO, "Rinse the rice first."])
    def test_reply_that_is_streaming_is_checked_when_it_ends(self, api, chat, source, new_chat, model, worker, text):
        worker.run()
        model.queue_reply(text)
        with run_paused_in_thread(model.pause_response(prompt_contains=QUESTION), new_chat().send, QUESTION) as reply:
            chat.delete(source)
        assert is_withdrawn(api, reply.result()) == (text == ECHO)

    def test_streaming_reply_is_checked_after_a_large_deletion(self, api, new_chat, model, settings):
        settings.MAX_SYNCHRONOUS_DELETE_MESSAGES = 1
        original = new_chat(messages=build_history(SOURCE, "Nice."))
        fork = original.fork(original.initial_messages[1])
        model.queue_reply(ECHO)
        with run_paused_in_thread(model.pause_response(), fork.post, QUESTION):
            assert_ok(api.delete(f"{original.url}?copies=true"))
        assert fork.list_messages()[-1]["withdrawn"]

    def test_retried_reply_that_is_stopped_is_not_withdrawn(self, api, chat, model):
        model.queue_failure("overloaded")
        chat.post("Count for me")
        model.queue_reply("one two three four")
        hold = model.pause_response(after_words=2)
        with run_paused_in_thread(hold, chat.post_action, chat.list_messages()[1], "regenerate"):
            wait_until(lambda: chat.list_texts()[1].strip() == "one two")
            assert_ok(api.post(f"{chat.url}/stop"))
            hold.wait_for_disconnect()
        assert not chat.list_messages()[1]["withdrawn"]

    def test_replies_without_recorded_dependencies_are_found(self, api, chat, source, echo):
        reply = echo()
        Version.objects.update(dependencies=None)
        chat.forget(source)
        assert is_withdrawn(api, reply)

    def test_dependencies_and_withdrawals_survive_an_export(
        self, api, chat, source, echo, stranger, worker, build_prompt
    ):
        echo()
        chat.update_message(source, hidden=True)
        other_api = create_api_client(stranger)
        assert_ok(
            other_api.post(
                "/api/imports", {"file": SimpleUploadedFile("a.zip", download_export(api))}, format="multipart"
            )
        )
        assert "Biscuit" not in build_prompt(client=other_api)

        chats = assert_ok(other_api.get("/api/conversations", {"q": SOURCE}))["results"]
        imported = Chat.from_id(other_api, chats[0]["id"])
        imported.update_message(imported.list_messages()[0], hidden=False)
        assert ECHO in build_prompt(client=other_api)
        imported.forget(imported.list_messages()[0])
        assert "Biscuit" not in build_prompt(client=other_api)


class TestOtherSources:
    def test_deleted_document(self, api, echo, build_prompt):
        file = SimpleUploadedFile("lease.txt", b"The landlord of the flat is Ottoline Quarrie.")
        document = assert_ok(api.post("/api/documents", {"file": file}, format="multipart"))
        echo("Your landlord is Ottoline Quarrie.", "Who is the landlord of the flat?")
        assert "Your landlord is Ottoline" in build_prompt("Who is my landlord?")

        assert_ok(api.delete(f"/api/documents/{document['id']}"))

        assert "Ottoline" not in build_prompt("Who is my landlord?")

    def test_forgotten_fact_with_key_word_before_and_after(self, api, chat, learn, model, build_prompt):  # noqa: F811
        model.queue_reply(
            "If it is epilepsy, see a neurologist.", "I am sorry.", "With your epilepsy, never swim alone."
        )
        _, before = learn(chat, "I had a funny turn today.")
        learn(chat, "I have epilepsy.", "The user has epilepsy")
        after = chat.send("Is swimming a good sport?")
        assert "never swim alone" in build_prompt("Should I swim alone?")

        assert_ok(api.delete(f"/api/memory/facts/{list_facts(api)[0]['id']}"))

        assert is_withdrawn(api, before) and is_withdrawn(api, after)
        assert "epilepsy" not in build_prompt("Should I swim alone, or see a neurologist?")

    def test_turn_with_memory_off(self, chat, model, build_prompt):
        chat.send(SOURCE, memory_enabled=False)
        model.queue_reply("Take Biscuit to the park.", "Rinse the rice first.")
        assert chat.send("What should I do with my dog today?")["withdrawn"]
        assert not chat.send("And how is rice cooked?")["withdrawn"]
        assert "Biscuit" not in build_prompt("What should I do with my dog?")

    def test_diary_entry_written_from_a_repeating_reply(self, api, new_chat, echo, model, build_prompt, character):  # noqa: F811
        cast = [character("Mira")]
        chat = new_chat(characters=cast)
        message = chat.send_turn(SOURCE)["message"]
        reply = echo(characters=cast)
        model.queue_reply("Today I told them that their dog is Biscuit, and they were glad.")
        assert_ok(api.post(f"/api/characters/{cast[0]}/memories", {"conversation": reply["conversation"]}))
        assert "they were glad" in build_prompt(characters=cast)

        chat.forget(message)

        assert "Biscuit" not in build_prompt(characters=cast)

    def test_summary_written_from_a_repeating_reply(self, api, chat, source, echo, user):
        reply = echo()
        span = {"first_position": 0, "last_position": 1}
        SummaryPart.objects.create(owner=user, conversation_id=reply["conversation"], witnesses=[0], text=ECHO, **span)
        chat.forget(source)
        assert not SummaryPart.objects.exists()

    def test_profile_item_that_the_user_erases(self, api, echo, build_prompt):
        assert_ok(api.put("/api/memory", {"user_role": "Harbourmaster of Tromsø"}))
        echo("You are the harbourmaster of Tromsø.", "What is my job?")
        assert "You are the harbourmaster" in build_prompt("What is my job?")
        assert_ok(api.delete("/api/memory"))
        assert "Tromsø" not in build_prompt("What is my job?")


class TestForks:
    @pytest.fixture
    def fork(self, api, chat, learn):  # noqa: F811
        _, reply = learn(chat, SOURCE, "The user's dog is called Biscuit")
        assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"pinned": True}))
        return chat.fork(reply)

    @pytest.mark.parametrize("deleted", ["fork", "original", "message"])
    def test_delete_removes_one_copy_and_forget_the_rest(self, api, chat, fork, echo, build_prompt, deleted):
        reply = echo()
        survivor = fork if deleted == "original" else chat
        if deleted == "message":
            fork.delete(fork.list_messages()[0])
        else:
            assert_ok(api.delete((chat if deleted == "original" else fork).url))

        assert not any(message["forgotten"] for message in [*survivor.list_messages(), reload(api, reply)])
        assert SOURCE in build_prompt() and [row["pinned"] for row in list_facts(api)] == [True]

        survivor.forget(survivor.list_messages()[0])
        assert "Biscuit" not in build_prompt()

    @pytest.mark.parametrize("removal", ["edit", "hide"])
    def test_deleting_a_changed_fork_restores_the_original(self, api, chat, worker, build_prompt, removal):
        fork = chat.fork(chat.send("Remember that I am allergic to sesame."))
        REMOVALS[removal](fork, fork.list_messages()[0])
        assert "sesame" not in build_prompt("What am I allergic to?")
        assert_ok(api.delete(fork.url))
        assert not chat.list_messages()[0]["forgotten"] and list_fact_contents(api) == ["I am allergic to sesame."]

    def test_delete_can_include_the_copies(self, api, chat, fork):
        assert_ok(api.delete(f"/api/messages/{fork.list_messages()[0]['id']}?copies=true"))
        assert SOURCE not in chat.list_texts() + fork.list_texts() and len(chat.list_texts()) == 1

    @pytest.mark.parametrize("removal", ["forget", "hide", "edit"])
    def test_no_copy_is_recalled_after_one_changes(self, chat, source, build_prompt, removal):
        fork = chat.fork(source)
        assert SOURCE in build_prompt()
        REMOVALS[removal](fork, fork.list_messages()[0])
        assert "Biscuit" not in build_prompt()

    def test_regenerating_in_a_fork_spares_the_original(self, api, chat, model):
        model.queue_reply("The treasure is buried at Ashford.")
        reply = chat.send("Where is the treasure?")
        fork = chat.fork(reply)
        fork.regenerate(fork.list_messages()[1])
        assert not reload(api, reply)["forgotten"]

    def test_profile_item_moves_to_the_surviving_copy(self, api, chat, model, worker, settings):
        settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 1
        queue_profile_changes(model, build_profile_change("I am a beekeeper", "role", "Beekeeper"))
        fork = chat.fork(chat.send("I am a beekeeper"))
        worker.poll_and_run()
        assert_ok(api.delete(chat.url))
        assert get_profile(api)["user_role"] == "Beekeeper"
        fork.forget(fork.list_messages()[0])
        assert "Beekeeper" not in str(get_profile(api))


class TestNothingElseIsLost:
    @pytest.fixture
    def introduction(self, chat, learn, model, worker, settings):  # noqa: F811
        settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 1
        text = "I am Ana and I live in Lisbon"
        queue_profile_changes(
            model,
            build_profile_change(text, "name", "Ana"),
            build_profile_change(text, "context", "Lives in Lisbon", key="home"),
        )
        message, _ = learn(chat, text, "Ana lives in Lisbon")
        worker.poll_and_run()
        assert "Ana" in str(get_profile(chat.api)) and "Lisbon" in str(get_profile(chat.api))
        return message

    def test_forgetting_a_fact_spares_the_name_from_the_same_sentence(self, api, introduction, build_prompt):
        assert_ok(api.delete(f"/api/memory/facts/{list_facts(api)[0]['id']}"))
        prompt = build_prompt("Where do I live?")
        assert "Ana" in prompt and "Lisbon" not in prompt

    def test_correcting_a_fact_removes_the_old_value_from_the_profile(self, api, introduction):
        assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"content": "Ana lives in Porto"}))
        assert "Ana" in str(get_profile(api)) and "Lisbon" not in str(get_profile(api))

    def test_forgetting_a_corrected_fact_removes_its_hidden_duplicate(self, api, chat, new_chat, learn):  # noqa: F811
        learn(chat, "I live in Lisbon", "The user lives in Lisbon")
        learn(new_chat(), "My home is in Lisbon", "The user lives in Lisbon")
        [visible] = list_facts(api)
        assert len(list_facts(api, include_hidden=True)) == 2
        assert_ok(api.patch(f"/api/memory/facts/{visible['id']}", {"content": "The user lives in Porto"}))
        assert_ok(api.delete(f"/api/memory/facts/{visible['id']}"))
        assert list_fact_contents(api, include_hidden=True) == []

    def test_forget_removes_a_pinned_fact_only_with_the_message_that_it_quotes(self, api, chat, learn):  # noqa: F811
        message, reply = learn(chat, "I keep bees", "The user keeps bees")
        assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"pinned": True}))
        chat.forget(reply)
        assert list_fact_contents(api) == ["The user keeps bees"]
        chat.forget(message)
        assert list_fact_contents(api) == []

    def test_corrected_fact_survives_regeneration_and_is_forgotten_whole(self, api, chat, learn, model, worker):  # noqa: F811
        text, learned = "My sailing boat is named Kestrelwing.", "The user's sailing boat is named Kestrelwing"
        message, reply = learn(chat, text, learned)
        assert_ok(
            api.patch(
                f"/api/memory/facts/{list_facts(api)[0]['id']}", {"content": "The user's sailing boat is named Puffin"}
            )
        )
        queue_facts(model, build_fact(text, learned))
        chat.regenerate(reply)
        worker.run()
        assert list_fact_contents(api, include_hidden=True) == ["The user's sailing boat is named Puffin"]
        assert_ok(api.delete(f"/api/memory/facts/{list_facts(api)[0]['id']}"))
        assert reload(api, message)["forgotten"] and list_fact_contents(api, include_hidden=True) == []

    def test_corrected_request_is_not_pinned_again(self, api, chat):
        message = chat.send_turn("Remember that my locker is at Harbourgate")["message"]
        assert_ok(api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"content": "My locker is at Elm Street"}))
        chat.update_message(message, hidden=True)
        chat.update_message(message, hidden=False)
        assert list_fact_contents(api) == ["My locker is at Elm Street"]

    def test_correcting_a_fact_withdraws_replies_with_the_old_value(self, api, chat, learn, echo):  # noqa: F811
        learn(chat, SOURCE, "The user's dog is called Biscuit")
        reply = echo()
        assert_ok(
            api.patch(f"/api/memory/facts/{list_facts(api)[0]['id']}", {"content": "The user's dog is called Pretzel"})
        )
        assert is_withdrawn(api, reply)

    def test_sibling_of_a_forgotten_fact_survives_changes_to_the_reply(self, api, chat, learn):  # noqa: F811
        _, reply = learn(
            chat, "I live in Tromso and keep alpacas.", "The user lives in Tromso", "The user keeps alpacas"
        )
        assert_ok(api.delete(f"/api/memory/facts/{list_facts(api, q='Tromso')[0]['id']}"))
        chat.regenerate(reply)
        chat.delete(reply)
        assert list_fact_contents(api) == ["The user keeps alpacas"]

    def test_remember_again_restores_the_replies_of_a_forgotten_fact(self, api, chat, learn, echo):  # noqa: F811
        message, _ = learn(chat, SOURCE, "The user's dog is called Biscuit")
        reply = echo()
        assert_ok(api.delete(f"/api/memory/facts/{list_facts(api)[0]['id']}"))
        assert is_withdrawn(api, reply)
        assert_ok(chat.post_action(message, "remember"))
        assert not is_withdrawn(api, reply)

    def test_regenerating_with_memory_off_spares_earlier_versions(self, chat, model, build_prompt):
        model.queue_reply("The treasure is buried at Ashford.", "The treasure is buried at Brayton.")
        reply = chat.send("Tell me about the treasure")
        assert chat.regenerate(reply, memory_enabled=False)["forgotten"]
        assert not chat.update_message(reply, version=0)["forgotten"]
        prompt = build_prompt("Where is the treasure buried?")
        assert "Ashford" in prompt and "Brayton" not in prompt

    def test_unticking_include_memory_affects_only_later_turns(self, chat, source, pages, build_prompt):
        pages.post(f"/chats/{chat.id}/memory", {})
        chat.send("My cat is called Miso.")
        prompt = build_prompt("What are my dog and my cat called?")
        assert "Biscuit" in prompt and "Miso" not in prompt
        assert (chat.get_details()["memory"], chat.get_details()["include_memory"]) == ("on", False)


NAMES = ["Zorblax", "Quenthia", "Vrudnik", "Plimsara", "Kethrow", "Yulvane", "Draxmoor", "Fennizar"]
OPERATIONS = ["tell", "ask", "ask", "ask here", "hide", "show", "forget", "delete", "edit", "fork", "work"]


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(steps=st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 20)), min_size=5, max_size=10))
def test_a_name_is_in_memory_only_while_its_source_is(api, model, worker, settings, steps):
    """The model repeats every name in its prompt, so each reply is a link in a chain."""
    settings.MAX_REPLIES_A_MINUTE, settings.RECALL_EMBEDDER = 10_000, ""
    for row in assert_ok(api.get("/api/conversations"))["results"]:
        assert_ok(api.delete(f"/api/conversations/{row['id']}"))
    model.reset()
    model.default = lambda request: f"Your pets: {', '.join(name for name in NAMES if name in request.text)}."
    unused_names, chats, sources, live_names = [*NAMES], [], {}, set()

    for operation, index in [("tell", 0), ("ask", 0), *steps]:
        name = [*sources][index % len(sources)] if sources else None
        if operation == "tell" or name is None:
            if unused_names:
                chats.append(Chat(api))
                name = unused_names.pop()
                sources[name] = chats[-1].send_turn(f"One of my pets is called {name}.")["message"]
                live_names.add(name)
        elif operation in ("ask", "ask here"):
            worker.run(["index"])
            if operation == "ask":
                chats.append(Chat(api))
            chats[-1 if operation == "ask" else index % len(chats)].send("Which pets do I have?", memory_max_results=2)
        elif operation in ("hide", "show"):
            chats[0].update_message(sources[name], hidden=operation == "hide")
            live_names = live_names - {name} if operation == "hide" else live_names | {name}
        elif operation in ("forget", "delete", "edit"):
            message = sources.pop(name)
            if operation == "delete":
                assert_ok(api.delete(f"/api/messages/{message['id']}?copies=true"))
            else:
                REMOVALS[operation](chats[0], message)
            live_names.discard(name)
        elif operation == "fork" and (messages := chats[index % len(chats)].list_messages()):
            # A fork of a hidden message stays hidden when the original is shown, and has its own history.
            if not any(message["hidden"] for message in messages):
                chats.append(chats[0].fork(messages[-1]))
        else:
            worker.run()

        messages = [message for chat in chats for message in chat.list_messages()]
        in_memory = " ".join(row["content"] for row in messages if not row["forgotten"] and not row["hidden"])
        assert {name for name in NAMES if name in in_memory} == live_names
