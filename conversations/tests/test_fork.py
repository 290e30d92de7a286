from tests.support.chat import build_history


def list_forgotten_flags(chat):
    return [message["forgotten"] for message in chat.list_messages()]


def test_fork_copies_history_up_to_message(new_chat):
    chat = new_chat(title="Plans", memory="chat", messages=build_history("one", "two", "three"))
    chat.update_message(chat.initial_messages[1], content="TWO")
    chat.update_message(chat.initial_messages[0], hidden=True)

    fork = chat.fork(chat.initial_messages[1])

    first, second = fork.list_messages()
    assert first["hidden"]
    assert ([version["content"] for version in second["versions"]], second["version"]) == (["two", "TWO"], 1)
    assert (fork.get_details()["title"], fork.get_details()["memory"]) == ("Plans (fork)", "chat")
    assert chat.list_texts() == ["one", "TWO", "three"]


def test_forget_applies_to_every_copy_and_delete_to_one(new_chat):
    chat = new_chat(messages=build_history("one", "two", "three"))
    fork = chat.fork(chat.initial_messages[2])
    nested_fork = fork.fork(fork.list_messages()[2])

    fork.forget(fork.list_messages()[0])
    chat.delete(chat.initial_messages[1])

    assert list_forgotten_flags(chat) == [True, False]
    assert list_forgotten_flags(fork) == list_forgotten_flags(nested_fork) == [True, False, False]


def test_edited_copy_stays_in_memory_until_its_forgotten_text_is_selected(new_chat):
    chat = new_chat(messages=build_history("secret"))
    fork = chat.fork(chat.initial_messages[0])
    copy = fork.update_message(fork.list_messages()[0], content="harmless")

    chat.forget(chat.initial_messages[0])

    assert list_forgotten_flags(fork) == [False]
    assert fork.update_message(copy, version=0)["forgotten"]


def test_forgotten_flag_survives_edits_and_forks(new_chat):
    chat = new_chat(messages=build_history("one", "two"))
    chat.forget(chat.initial_messages[0])
    chat.update_message(chat.initial_messages[0], content="ONE")
    chat.update(memory="off")

    fork = chat.fork(chat.initial_messages[1])

    assert list_forgotten_flags(fork) == [True, False]
    assert fork.get_details()["memory"] == "off"


def test_fork_keeps_member_order_and_muted_flags(new_chat, create_character, api):
    first, second = create_character("Mara"), create_character("Finn")
    chat = new_chat(characters=[second, first])
    api.patch(f"{chat.url}/members/{first}", {"muted": True})

    members = api.get(f"{chat.fork(chat.send('Hello')).url}/members").json()["results"]

    assert [(member["name"], member["muted"]) for member in members] == [("Finn", False), ("Mara", True)]
