"""Memory's guarantees, tested on the prompts that reach the model with all real memory sources enabled."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from characters.actions.characters import create_character
from tests.support.chat import Chat, assert_ok, build_history
from tests.support.users import create_api_client

QUESTION = "Where is the treasure buried?"


@pytest.fixture(scope="module", autouse=True)
def _fetch_embedder():
    call_command("fetch_embedder")


def build_statement(place):
    return f"The treasure is buried at {place}."


@pytest.fixture
def find_recalled(model, worker):
    """A function that sends QUESTION in `chat`, deletes the turn, and returns the `places` found in its prompt."""

    def ask_question(chat, *places, addressing=""):
        worker.poll_and_run()
        turn = chat.send_turn(f"{addressing} {QUESTION}".strip(), memory_max_results=20)
        prompt = model.requests[-1].text
        for message in [*turn["replies"], turn["message"]]:
            chat.delete(message)
        return [place for place in places if place in prompt]

    return ask_question


class TestMemoryInvalidation:
    def test_only_current_version_is_recalled(self, new_chat, model, find_recalled):
        model.queue_reply(build_statement("Ashford"))
        chat = new_chat()
        reply = chat.send("Tell me about the treasure")
        assert find_recalled(new_chat(), "Ashford") == ["Ashford"]

        model.queue_reply(build_statement("Brayton"))
        chat.regenerate(reply)
        assert find_recalled(new_chat(), "Ashford", "Brayton") == ["Brayton"]

        chat.update_message(reply, version=0)
        assert find_recalled(new_chat(), "Ashford", "Brayton") == ["Ashford"]

    @pytest.mark.parametrize("change", ["edit", "hide", "forget", "delete", "delete chat", "clear"])
    def test_change_excludes_message_before_worker_runs(self, new_chat, model, find_recalled, api, change):
        chat = new_chat()
        message = chat.send_turn(build_statement("Ashford"))["message"]
        assert find_recalled(new_chat(), "Ashford") == ["Ashford"]

        {
            "edit": lambda: chat.update_message(message, content="Never mind."),
            "hide": lambda: chat.update_message(message, hidden=True),
            "forget": lambda: chat.forget(message),
            "delete": lambda: chat.delete(message),
            "delete chat": lambda: assert_ok(api.delete(chat.url)),
            "clear": lambda: assert_ok(api.delete("/api/memory/clear")),
        }[change]()

        new_chat().send(QUESTION)
        assert "Ashford" not in model.requests[-1].text
        assert find_recalled(new_chat(), "Ashford") == []

    def test_turn_sent_with_memory_off_is_never_recalled(self, new_chat, find_recalled):
        chat = new_chat(memory="off")
        message = chat.send_turn(build_statement("Ashford"))["message"]
        chat.update(memory="on")
        chat.update_message(message, content=build_statement("Brayton"))
        chat.fork(message)
        chat.send(build_statement("Corley"))

        assert find_recalled(new_chat(), "Ashford", "Brayton", "Corley") == ["Corley"]

    @pytest.mark.parametrize("source", ["recall", "recent_chats"])
    def test_reply_cites_source_and_citation_can_forget_it(self, source, new_chat, worker, find_recalled, api):
        message = new_chat().send_turn(build_statement("Ashford"))["message"]
        worker.run()
        question_chat = new_chat()
        reply = question_chat.send(QUESTION)

        citations = [item for item in question_chat.list_memories(reply) if item["source"] == source]
        [item] = [item for item in citations if item["url"] == f"/messages/{message['id']}"]
        assert_ok(api.delete(f"/api/messages/{reply['id']}/memories/{item['source']}/{item['ref']}"))

        assert "Ashford" not in str(question_chat.list_memories(reply))
        assert find_recalled(new_chat(), "Ashford") == []
        assert assert_ok(api.get(f"/api/messages/{message['id']}"))["content"] == build_statement("Ashford")


class TestMemoryVisibility:
    PLACES = ["Assistantville", "Documentham", "Profileton", "Keeperton", "Pilotford", "Friendship Bay", "Groupmouth"]

    @pytest.fixture
    def cast(self, user, new_chat, api):
        cast = {
            name: create_character(user, name, knows_user=name == "Friend").pk for name in ["Keeper", "Pilot", "Friend"]
        }
        for place, names in {
            "Assistantville": [],
            "Keeperton": ["Keeper"],
            "Pilotford": ["Pilot"],
            "Friendship Bay": ["Friend"],
            "Groupmouth": ["Keeper", "Pilot"],
        }.items():
            new_chat(characters=[cast[name] for name in names], messages=build_history(build_statement(place)))
        upload_document(api, "Documentham")
        assert_ok(api.put("/api/memory", {"user_role": "Mayor of Profileton"}))
        return cast

    def test_assistant_recalls_own_chats_documents_and_profile(self, cast, new_chat, find_recalled):
        assert find_recalled(new_chat(), *self.PLACES) == ["Assistantville", "Documentham", "Profileton"]

    def test_character_recalls_its_solo_and_group_chats(self, cast, new_chat, find_recalled):
        solo_chat, group = new_chat(characters=[cast["Keeper"]]), new_chat(characters=[cast["Keeper"], cast["Pilot"]])

        assert find_recalled(solo_chat, *self.PLACES) == ["Keeperton", "Groupmouth"]
        assert find_recalled(group, *self.PLACES, addressing="Keeper,") == ["Keeperton", "Groupmouth"]
        assert find_recalled(group, *self.PLACES, addressing="Pilot,") == ["Pilotford", "Groupmouth"]

    def test_character_recalls_documents_attached_to_chat(self, cast, new_chat, find_recalled, api):
        chat = new_chat(characters=[cast["Keeper"]])
        upload_document(api, "Attachburg", conversation=chat.id)

        assert find_recalled(chat, "Attachburg", "Documentham") == ["Attachburg"]
        assert (
            find_recalled(new_chat(characters=[cast["Pilot"]]), "Attachburg")
            == find_recalled(new_chat(), "Attachburg")
            == []
        )

    def test_character_recalls_only_messages_sent_during_membership(self, cast, new_chat, find_recalled, api):
        chat = new_chat(characters=[cast["Keeper"]], order="hand")
        chat.send_turn(build_statement("Beforeham"))
        assert_ok(api.post(f"{chat.url}/members", {"character": cast["Pilot"]}))
        chat.send_turn(build_statement("Duringham"))
        assert_ok(api.delete(f"{chat.url}/members/{cast['Pilot']}"))
        chat.send_turn(build_statement("Afterham"))

        assert find_recalled(new_chat(characters=[cast["Pilot"]]), "Beforeham", "Duringham", "Afterham") == [
            "Duringham"
        ]

    def test_knows_user_adds_assistant_memory_only_in_solo_chat(self, cast, new_chat, find_recalled):
        solo_chat, group = new_chat(characters=[cast["Friend"]]), new_chat(characters=[cast["Friend"], cast["Pilot"]])

        assert find_recalled(solo_chat, *self.PLACES) == [
            "Assistantville",
            "Documentham",
            "Profileton",
            "Friendship Bay",
        ]
        assert find_recalled(group, *self.PLACES, addressing="Friend,") == ["Friendship Bay"]

    def test_other_account_recalls_nothing(self, cast, stranger, find_recalled):
        assert find_recalled(Chat(create_api_client(stranger)), *self.PLACES) == []

    def test_chat_scoped_memory_recalls_only_own_messages(self, cast, new_chat, find_recalled, settings):
        settings.CHAT_CONTEXT_TOKENS = 3000
        filler = ["The wind blew over the moor all day long. " * 10] * 40
        isolated_chat = new_chat(memory="chat", messages=build_history(build_statement("Asideby"), *filler))

        assert find_recalled(isolated_chat, "Asideby", "Assistantville") == ["Asideby"]
        assert find_recalled(new_chat(), "Asideby", "Assistantville") == ["Assistantville"]

    def test_forks_do_not_recall_each_other_and_shared_message_is_recalled_once(self, new_chat, find_recalled, model):
        chat = new_chat(messages=build_history(build_statement("Ashford")))
        fork = chat.fork(chat.initial_messages[0])
        chat.send(build_statement("Brayton"))

        assert find_recalled(fork, "Brayton") == []
        assert find_recalled(new_chat(), "Ashford", "Brayton") == ["Ashford", "Brayton"]
        assert model.requests[-1].text.partition("<recalled>")[2].count("Ashford") == 1


def upload_document(api, place, **fields):
    file = SimpleUploadedFile("map.txt", build_statement(place).encode())
    assert_ok(api.post("/api/documents", {"file": file, **fields}, format="multipart"))
