"""What /v1 stores and remembers of a client's chats."""

import openai
import pytest

from conversations.models import Conversation, Message, Version
from conversations.projects.models import Project
from memoryproject.integrations.models import Fingerprint
from tests.support.chat import Chat, assert_ok, build_history, run_paused_in_thread
from tests.support.learning import build_fact, get_last_prompt, list_fact_contents, queue_facts
from tests.support.server import wait_until
from usermemory.profile.scheduling import filter_eligible

from .conftest import raises_code

DOG_TEXT, DOG_QUESTION = "My dog is called Biscuit.", "What is my dog called?"
SILLYTAVERN = {"User-Agent": "SillyTavern"}


@pytest.fixture
def search(api, worker):
    def search_texts(query):
        worker.run(["index"])
        return " ".join(hit["text"] for hit in assert_ok(api.get("/api/memory/search", {"q": query}))["data"])

    return search_texts


@pytest.fixture
def recalls_dog(client_chat, model, worker):
    def ask_in_new_chat(**options):
        worker.run(["index"])
        client_chat(**options).send(DOG_QUESTION + "?" * Conversation.objects.count(), "Let me think about that.")
        return "Biscuit" in get_last_prompt(model)

    return ask_in_new_chat


def list_visible_texts(api, chat):
    return [message["content"] for message in Chat.from_id(api, chat.id).list_messages() if not message["hidden"]]


def test_turn_is_learned_recalled_and_forgotten_from_its_reply(client_chat, api, pages, model, worker, recalls_dog):
    queue_facts(model, build_fact(DOG_TEXT))
    client_chat({"role": "system", "content": "The user's bank is Quokka Savings."}).send(DOG_TEXT)
    worker.run()
    assert list_fact_contents(api) == [DOG_TEXT]
    assert not any("Quokka" in request.text for request in model.requests[1:])
    assert "via My app" in pages.get("/chats").text

    chat = Chat.from_id(api, client_chat().send(DOG_QUESTION, "Your dog is called Biscuit.").id)
    reply = chat.list_messages()[-1]
    memories = [memory for memory in chat.list_memories(reply) if "Biscuit" in memory["text"]]
    assert memories
    for memory in memories:
        api.delete(f"/api/messages/{reply['id']}/memories/{memory['source']}/{memory['ref']}")

    assert not recalls_dog()


def test_swipes_edits_and_deletions_change_what_is_in_memory(client_chat, api, search):
    chat = client_chat().send(DOG_TEXT, "Biscuit is a fine name.").send("Suggest a trip.", "Go to Lisbon in spring.")
    assert "Lisbon" in search("Lisbon")
    chat.swipe("Go to Tromsø in winter.")
    assert "Lisbon" not in search("Lisbon")

    chat.messages[-1]["content"] = "Go to Lisbon in spring."
    chat.send("I play the oboe.", "That takes a lot of breath.").send("I keep bees.", "Then you have honey.")
    assert "Lisbon" in search("Lisbon") and "Tromsø" not in search("Tromsø") and "oboe" in search("oboe")

    chat.messages[0]["content"] = "My dog is called Waffles."
    del chat.messages[4:6]
    chat.send("Thank you for the advice.")

    assert DOG_TEXT not in search("dog Biscuit") and "Waffles" in search("Waffles") and "oboe" not in search("oboe")
    assert list_visible_texts(api, chat) == [message["content"] for message in chat.messages]
    assert Conversation.objects.count() == 1


def test_slid_window_with_notes_keeps_and_recalls_older_messages(client_chat, api, model, worker):
    chat = client_chat().send(DOG_TEXT, "That is a fine name.")
    for number in range(3):
        chat.send(f"Tell me about the number {number}.", f"The number {number} is a small one.")
    expected_texts = [message["content"] for message in chat.messages]
    worker.run(["index"])
    chat.messages[:4] = []
    chat.messages[2:2] = [{"role": "system", "content": "It is night."}, {"role": "user", "content": "Write tersely."}]

    chat.send(DOG_QUESTION, "Biscuit.")

    assert "Biscuit" in get_last_prompt(model)
    assert list_visible_texts(api, chat) == [*expected_texts, DOG_QUESTION, "Biscuit."]


def test_chats_that_open_alike_stay_apart_and_ids_override_matching(client_chat, api):
    chats = [client_chat(extra_headers={"X-Conversation-Id": key}) for key in ["", "", "a", "b"]]
    for index, chat in enumerate(chats):
        chat.send("Hello there.", f"Good day to you, visitor {index}.")
    for index, chat in enumerate(chats):
        chat.send(f"I am visitor {index}.")
    assert [list_visible_texts(api, chat) for chat in chats] == [
        [m["content"] for m in chat.messages] for chat in chats
    ]

    only_new_message = client_chat(extra_headers={"X-Conversation-Id": "a"}).send("I send no history.")

    assert only_new_message.id == chats[2].id and len(list_visible_texts(api, chats[2])) == 6


@pytest.mark.parametrize("removal", ["forget", "delete", "edit", "delete chat"])
def test_removed_text_does_not_return_when_it_is_resent(client_chat, api, search, removal):
    chat = client_chat().send("Good morning to you.", "Good morning, how are you?").send(DOG_TEXT, "What a fine name.")
    stored_chat = Chat.from_id(api, chat.id)
    message = stored_chat.list_messages()[2]
    assert "Biscuit" in search("Biscuit")
    {
        "forget": lambda: stored_chat.forget(message),
        "delete": lambda: stored_chat.delete(message),
        "edit": lambda: stored_chat.update_message(message, content="I have a dog."),
        "delete chat": lambda: assert_ok(api.delete(stored_chat.url)),
    }[removal]()

    chat.swipe("Biscuit is a lovely name.")
    chat.send(DOG_QUESTION, "Your dog is called Biscuit.")
    chat.send("I keep bees.", "Then you have honey.")
    client_chat(*build_history(DOG_TEXT, "A reply from elsewhere.")).send("This chat is a copy.")

    assert "Biscuit" not in search("Biscuit") and "bees" in search("bees")
    assert Version.objects.filter(content=DOG_TEXT).exists() == (not removal.startswith("delete"))


def test_forgetting_reaches_the_copy_in_a_chat_that_was_split_off(client_chat, api, search):
    chat = client_chat().send(DOG_TEXT).send("I keep bees.")
    split_chat = client_chat(*build_history(DOG_TEXT, "A reply from elsewhere.")).send("I play the oboe.")
    assert split_chat.id != chat.id and "Biscuit" in search("Biscuit")

    stored_chat = Chat.from_id(api, chat.id)
    stored_chat.forget(stored_chat.list_messages()[0])

    assert "Biscuit" not in search("Biscuit")


def test_task_calls_and_turns_with_memory_off_are_not_stored(client_chat, connect, model, search):
    named = {"extra_headers": {"X-Conversation-Id": "a"}}
    chat = client_chat(**named).send(DOG_TEXT, "That is a fine name.")
    instruction = {"role": "system", "content": "Summarize the chat."}
    client_chat().send(f"### Task:\nWrite a title.\n{DOG_QUESTION}")
    client_chat(extra_headers={"X-Memory-Task": "tags_generation"}).send(DOG_QUESTION)
    client_chat(**named).send(f"Write a title.\nUser: {DOG_TEXT}\nAI: That is a fine name.")
    client_chat(*chat.messages, instruction).generate("A dog was named.")
    reply_with_reasoning = {"role": "assistant", "content": "<think>Hmm.</think>\nThat is a fine name."}
    client_chat(chat.messages[0], reply_with_reasoning, **named).generate(" It suits a dog.")
    client_chat(*build_history(DOG_QUESTION), instruction, sdk=connect(SILLYTAVERN)).generate("A question was asked.")
    assert "Biscuit" not in get_last_prompt(model)
    chat.send("I play the oboe.", "The oboe takes a lot of breath.", extra_headers={"X-Memory": "off"})
    assert Version.objects.count() == 2

    chat.send("I keep bees.")

    assert "bees" in search("bees") and "oboe" not in search("oboe")


def test_role_play_stays_with_its_character(client_chat, connect, user, recalls_dog):
    as_mira, as_bram = (connect({"X-Memory-Character": name}) for name in ["Mira", "Bram"])
    client_chat(sdk=as_mira).send(DOG_TEXT)
    main_prompt = {"role": "system", "content": "Write Mira's next reply in a fictional chat between Mira and Ada."}
    inferred_chat = client_chat(main_prompt, sdk=connect(SILLYTAVERN)).send("Biscuit is a dragon.")
    unnamed_chat = client_chat(sdk=connect(SILLYTAVERN)).send("My dog Biscuit has wings.")
    separator = {"role": "system", "content": "[Start a new Chat]"}
    client_chat(separator).send("My dog Biscuit casts spells.")
    mira = user.characters.get()

    assert Conversation.objects.get(pk=inferred_chat.id).character_ids == [mira.pk]
    assert Conversation.objects.filter(pk=unnamed_chat.id, client="SillyTavern", isolated=True).exists()
    assert not filter_eligible(user.pk, Message.objects.all()).exists()
    assert recalls_dog(sdk=as_mira) and recalls_dog(sdk=connect(character=mira))
    assert not (recalls_dog() or recalls_dog(sdk=as_bram) or recalls_dog(sdk=connect(SILLYTAVERN)))
    with raises_code(openai.PermissionDeniedError, "outside_binding"):
        recalls_dog(sdk=connect({"X-Memory-Character": "Bram"}, character=mira))


def test_projects_and_end_users_keep_their_own_memory(client_chat, connect, user, model, recalls_dog):
    work = Project.objects.create(owner=user, name="Work", memory="isolated", instructions="Answer in haiku.")
    home = Project.objects.create(owner=user, name="Home", memory="isolated")
    client_chat(sdk=connect({"X-Memory-Project": "Work"})).send(DOG_TEXT)
    assert "Answer in haiku." in get_last_prompt(model)
    client_chat(extra_body={"user_id": "ada"}).send(DOG_TEXT)

    assert recalls_dog(sdk=connect(project=work)) and recalls_dog(extra_body={"user_id": "ada"})
    assert not (recalls_dog() or recalls_dog(sdk=connect(project=home)) or recalls_dog(extra_body={"user_id": "bo"}))
    for options in [{"extra_headers": {"X-Memory-Project": str(work.pk)}}, {"extra_body": {"user_id": "ada"}}]:
        with pytest.raises(openai.NotFoundError):
            recalls_dog(sdk=connect(project=home), **options)


def test_retry_during_a_reply_replaces_it(client_chat, api, model):
    chat = client_chat().send(DOG_TEXT)
    first_attempt, retry = (client_chat(*chat.messages) for _ in range(2))
    with run_paused_in_thread(model.pause_response(), first_attempt.send, "I keep bees.", "Then you have honey."):
        wait_until(Version.objects.filter(content__startswith="Then").exists)
        retry.send("I keep bees.", "Mind their stings.")

    assert first_attempt.messages[-1]["content"] == "Then you have honey."
    assert list_visible_texts(api, chat) == [message["content"] for message in retry.messages]


def test_erasure_and_deleting_an_end_user_remove_fingerprints(client_chat, api, user):
    client_chat(extra_body={"user_id": "ada"}).send(DOG_TEXT).send("Hush.", extra_headers={"X-Memory": "off"})
    assert Fingerprint.objects.count() == 3
    assert_ok(api.delete(f"/api/projects/{Project.objects.get().pk}"))
    assert not Fingerprint.objects.exists()

    client_chat().send(DOG_TEXT)
    receipt = assert_ok(api.delete("/api/account", {"confirm": user.username}))

    assert receipt["rows"]["integrations.fingerprint"] == 2 and not Fingerprint.objects.exists()
