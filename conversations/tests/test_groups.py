import pytest
from hypothesis import given
from hypothesis import strategies as st

from characters.actions.characters import delete_character
from characters.models import Character
from conversations.speakers import SpeakerCandidate, find_mentions, select_speaker_ids
from tests.support.chat import assert_ok


@pytest.fixture
def character_ids(create_character):
    return {name: create_character(name, description=f"Card of {name}.") for name in ["Keeper", "Pilot", "Cook"]}


def list_reply_speakers(chat, text):
    return [reply["name"] for reply in chat.send_turn(text)["replies"]]


def test_greetings_are_versions_of_first_message(new_chat, create_character):
    keeper_id = create_character("Keeper", first_mes="Hello, {{user}}.", alternate_greetings=["Go away."])

    [greeting] = new_chat(characters=[keeper_id]).list_messages()

    assert [version["content"] for version in greeting["versions"]] == ["Hello, owner.", "Go away."]
    assert greeting["character"] == keeper_id


def test_mentioned_members_reply_or_else_next_in_turn(new_chat, character_ids):
    chat = new_chat(characters=list(character_ids.values()))

    assert list_reply_speakers(chat, "cook, and then you, Keeper") == ["Cook", "Keeper"]
    assert list_reply_speakers(chat, "Anyone?") == ["Pilot"]

    assert_ok(chat.api.patch(f"{chat.url}/members/{character_ids['Cook']}", {"muted": True}))
    assert list_reply_speakers(chat, "Cook?") == ["Keeper"]


def test_manual_order_generates_no_reply_until_requested(new_chat, character_ids, create_character):
    chat = new_chat(characters=list(character_ids.values()), order="hand")

    assert list_reply_speakers(chat, "Keeper?") == []
    assert assert_ok(chat.api.post(f"{chat.url}/reply", {"character": character_ids["Pilot"]}))["name"] == "Pilot"
    assert chat.api.post(f"{chat.url}/reply", {"character": create_character("Stowaway")}).status_code == 400


def test_prompt_contains_only_speakers_card(new_chat, character_ids, model):
    model.queue_reply("Keeper: Light ho.", "Aye.")
    chat = new_chat(characters=list(character_ids.values()))

    chat.send_turn("Keeper and Pilot, report")

    request = model.requests[-1]
    assert "Card of Pilot." in request.text and "Card of Keeper." not in request.text
    assert chat.list_texts()[1] == "Light ho."
    assert "Keeper: Light ho." in request.text
    assert {message["role"] for message in request.body["messages"]} == {"user"}


def test_prompt_excludes_messages_that_member_did_not_witness(new_chat, character_ids, model):
    chat, pilot_body = new_chat(characters=[character_ids["Keeper"]]), {"character": character_ids["Pilot"]}
    chat.send("before")
    assert_ok(chat.api.post(f"{chat.url}/members", pilot_body))
    chat.send("during")
    assert_ok(chat.api.delete(f"{chat.url}/members/{character_ids['Pilot']}"))
    chat.send("away")
    assert_ok(chat.api.post(f"{chat.url}/members", pilot_body))

    def list_visible_words(name):
        chat.send(f"{name}?")
        return [word for word in ["before", "during", "away"] if f"owner: {word}" in model.requests[-1].text]

    assert list_visible_words("Pilot") == ["during"]
    assert list_visible_words("Keeper") == ["before", "during", "away"]


def test_regenerating_group_reply_never_uses_private_knowledge(new_chat, create_character, memory_source):
    friend_id, guest_id = create_character("Friend", knows_user=True), create_character("Guest")
    chat = new_chat(characters=[friend_id, guest_id])
    reply = chat.send("Friend?")
    assert_ok(chat.api.delete(f"{chat.url}/members/{guest_id}"))

    chat.regenerate(reply)
    chat.send("Alone at last")

    assert [context.speaker.knows_user for context in memory_source.contexts[1:]] == [False, True]


def test_role_play_never_becomes_assistant_chat(new_chat, character_ids, api):
    one_to_one, group = (
        new_chat(characters=[character_ids["Keeper"]]),
        new_chat(characters=[character_ids["Keeper"], character_ids["Pilot"]]),
    )
    reply = group.send("Keeper?")
    assert api.delete(f"{one_to_one.url}/members/{character_ids['Keeper']}").status_code == 400

    delete_character(Character.objects.get(name="Keeper"))

    assert api.get(one_to_one.url).status_code == 404
    assert group.list_messages()[1]["name"] == "Keeper"
    assert group.post_action(reply, "regenerate").status_code == 400


@pytest.mark.parametrize(
    "names, text, expected",
    [
        (["Ann", "Anna"], "Annabel met ANNA", ["Anna"]),
        (["Ann", "Ann Marie"], "Ann Marie?", ["Ann Marie"]),
        (["Hypatia of Alexandria", "The Keeper"], "What of the stars, Hypatia?", ["Hypatia of Alexandria"]),
        (["Red Fox", "Red Hen"], "Red! Hen!", ["Red Hen"]),
        (["白露", "小满"], "我想问小满和白露", ["小满", "白露"]),
        (["Alice", "白露"], "请问Alice在吗", ["Alice"]),
        (["さくら", "ミカ"], "ミカさんはどう？", ["ミカ"]),
        (["민수", "지영"], "지영아, 안녕", ["지영"]),
        (["Анна", "Иван"], "Спроси Анну об Иване", ["Анна", "Иван"]),
        (["Zoë", "C++ (bot)"], "@c++ (bot) and Zoë", ["C++ (bot)", "Zoë"]),
    ],
)
def test_find_mentions_supports_any_script(names, text, expected):
    candidates = [SpeakerCandidate(index, [name]) for index, name in enumerate(names)]

    assert [names[index] for index in find_mentions(candidates, text)] == expected


@given(
    st.lists(st.tuples(st.text(max_size=6), st.booleans()), min_size=1, max_size=4),
    st.sampled_from(["mention", "turn", "all"]),
    st.text(max_size=20),
    st.none() | st.integers(0, 4),
)
def test_selected_speakers_are_unmuted_and_unique(members, order, text, last_speaker_id):
    candidates = [SpeakerCandidate(index, [name], muted) for index, (name, muted) in enumerate(members)]
    unmuted_ids = {candidate.id for candidate in candidates if not candidate.muted}

    speaker_ids = select_speaker_ids(candidates, order, text + members[0][0], last_speaker_id)

    assert len(set(speaker_ids)) == len(speaker_ids) and set(speaker_ids) <= unmuted_ids
    assert bool(speaker_ids) == bool(unmuted_ids)
