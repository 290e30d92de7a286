"""Fills an account of release 0.1.0 with every kind of content, through that release's API.

The requests and the model's answers have the schemas of 0.1.0, so they do not follow later changes.
"""

import io
import json
import zipfile

from PIL import Image

from tests.support.server import wait_until

from .recall import RecallProbe, capture_prompt, search_memory

CAST = ["Ines", "Toby"]


def populate_account(account, model):
    """Return the probes for the content."""
    account.patch_json("account", name="Ada", time_zone="Asia/Tokyo")
    account.post_json("tokens", name="laptop")
    add_story(account, model)
    probes = [
        *add_assistant_conversations(account, model),
        *add_role_play(account, model),
        *add_summarized_conversation(account, model),
        *add_profile(account, model),
        *add_documents(account),
        *add_imported_conversations(account),
        *add_repeating_reply(account, model),
    ]
    return probes + add_forgotten_content(account, model)


REPETITION_PROBE = RecallProbe("What is my cockatoo called?", ("Ozymandias",))


def add_repeating_reply(account, model):
    """Have a reply in one conversation repeat a message of another, for `forget_repeated_message`."""
    create_conversation(account, "Cockatoo", "My cockatoo is called Ozymandias.")
    account.wait_until_idle()
    model.queue_reply("Your cockatoo is Ozymandias.", prompt_contains="cockatoo")
    account.send_message(create_conversation(account, "Asking"), "Remind me of the name of my cockatoo.")
    return [REPETITION_PROBE]


def forget_repeated_message(account, model):
    """Forget that message on the upgraded server, and return whether its text still reaches a prompt."""
    [conversation] = [chat for chat in account.list_results("conversations") if chat["title"] == "Cockatoo"]
    [message_id] = list_message_ids(account, conversation["id"])
    assert "Your cockatoo is Ozymandias." in search_memory(account, REPETITION_PROBE.question)["messages"]
    account.post_json(f"messages/{message_id}/forget")
    return "Ozymandias" in capture_prompt(account, model, REPETITION_PROBE)


def migrate_snapshot(snapshot):
    """Apply to `snapshot` the changes that later releases make to this release's data on purpose."""
    # In 0.1.0 a role-play without a persona used the default persona. The conversation now stores it.
    [default_persona] = [persona for persona in snapshot["personas"] if persona["is_default"]]
    for conversation in snapshot["conversations"]:
        if conversation["members"] and conversation["persona"] is None:
            conversation["persona"] = default_persona["id"]


def create_conversation(account, title, *texts, **fields):
    """Store `texts` as alternating user and assistant messages, and return the conversation's id."""
    messages = [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]
    return account.post_json("conversations", title=title, messages=messages, **fields)["id"]


def list_message_ids(account, conversation_id):
    return [message["id"] for message in account.list_results(f"conversations/{conversation_id}/messages")]


def send_and_extract_fact(account, model, conversation_id, content, fact_content):
    """Send `content`, wait until the worker has extracted `fact_content` from it, and return the turn."""
    fact = {"quote": content, "content": fact_content, "type": "fact", "tags": ["home"], "importance": 0.5}
    model.queue_output("Facts", {"facts": [fact]}, prompt_contains=content)
    turn = account.send_message(conversation_id, content)
    wait_until(lambda: fact_content in str(account.get_json("memory/facts")))
    return turn


def add_assistant_conversations(account, model):
    pets_id = create_conversation(account, "Pets")
    reply_id = account.send_message(pets_id, "My parrot is called Quillon.")["replies"][0]["id"]
    model.queue_reply("A second version, with ünïcödé and 鸚鵡.", prompt_contains="My parrot is called Quillon.")
    account.post_json(f"messages/{reply_id}/regenerate")
    account.patch_json(f"messages/{reply_id}", version=0)
    turn = send_and_extract_fact(account, model, pets_id, "I keep a tortoise too.", "Keeps a tortoise")
    fork_id = account.post_json(f"messages/{turn['replies'][0]['id']}/fork")["id"]
    account.patch_json(f"conversations/{fork_id}", title="Pets, forked")
    account.send_message(fork_id, "He whistles sea shanties at dawn.")
    account.post_json("memory/facts", content="Is allergic to walnuts", pinned=True, tags=["health"])
    account.wait_until_idle()
    account.send_message(create_conversation(account, "Recalling"), "What is my parrot called?")

    create_conversation(account, "Memory off", "My locker is in Zanzibar Hall.", "Noted.", memory="off")
    create_conversation(account, "Chat only", "My canoe is moored at Pellworm.", "Noted.", memory="chat")
    account.send_message(create_conversation(account, "Unremembered"), "My tailor is Oswin.", memory_enabled=False)
    return [
        RecallProbe("Remind me of the name of my parrot.", ("Quillon", "allergic to walnuts")),
        RecallProbe("Do I keep a tortoise?", ("tortoise",)),
        RecallProbe("Where is my locker?", excluded_texts=("Zanzibar",)),
        RecallProbe("Where is my canoe moored?", excluded_texts=("Pellworm",)),
        RecallProbe("Who is my tailor?", excluded_texts=("Oswin",)),
    ]


def add_role_play(account, model):
    book = {"entries": [{"keys": ["lighthouse"], "content": "The lighthouse burns whale oil."}]}
    card = {"name": "Mara", "description": "Mara keeps the light.", "first_mes": "Who knocks?", "character_book": book}
    card |= {"alternate_greetings": ["You again."], "tags": ["sea"], "extensions": {"custom": {"mood": "grim"}}}
    card_file = json.dumps({"spec": "chara_card_v2", "data": card}).encode()
    mara_id = account.upload_file("characters", "mara.json", card_file)["id"]
    picture = io.BytesIO()
    Image.new("RGB", (16, 24), "teal").save(picture, "PNG")
    account.call("PUT", f"/api/characters/{mara_id}/picture", files={"file": ("mara.png", picture.getvalue())})
    bram_id = account.post_json("characters", name="Bram", description="Bram rows the ferry.")["id"]

    lorebook_id = account.post_json("lorebooks", name="Coast", characters=[bram_id])["id"]
    account.post_json(
        f"lorebooks/{lorebook_id}/entries", keys=["reef"], content="The reef is named Gullfang.", sticky=2
    )
    persona_id = account.post_json("personas", name="Isolde", description="Isolde draws charts.", is_default=True)["id"]
    preset_id = account.post_json("presets", name="Terse", temperature=0.5, stop=["THE END"])["id"]
    options = {"persona": persona_id, "preset": preset_id, "lorebooks": [lorebook_id], "note": "It is always foggy."}
    solo_id = account.post_json("conversations", title="Lighthouse", characters=[mara_id], **options)["id"]
    account.send_message(solo_id, "I found a brass key on the reef.")
    model.queue_reply("Isolde brought me a brass key today, and I hid it in the samovar.", prompt_contains="brass key")
    account.post_json(f"characters/{mara_id}/memories", conversation=solo_id, size="small")
    account.post_json(f"characters/{bram_id}/memories", content="I lost an oar in the spring flood.")
    account.put_json(f"characters/{mara_id}/diary-habit", every=50, size="large")
    account.post_json("conversations", title="Second visit", characters=[mara_id], **options)

    group_id = account.post_json("conversations", title="Group", characters=[mara_id], order="all")["id"]
    account.send_message(group_id, "The treasure is buried under the Wychelm.")
    account.post_json(f"conversations/{group_id}/members", character=bram_id)
    account.send_message(group_id, "Good evening to you both.")
    account.patch_json(f"conversations/{group_id}/members/{bram_id}", muted=True)
    account.post_json("conversations", title="Ferry", characters=[bram_id])
    setting_texts = ("Mara keeps the light", "whale oil", "Gullfang", "draws charts", "always foggy")
    return [
        RecallProbe("Is the key from the reef in the lighthouse?", ("samovar", *setting_texts), (), "Second visit"),
        RecallProbe("Where is the treasure buried?", ("Wychelm",), (), "Second visit"),
        # Bram joined the group after that message, so he is not among its witnesses.
        RecallProbe("Where is the treasure buried?", ("lost an oar",), ("Wychelm",), "Ferry"),
    ]


def add_summarized_conversation(account, model):
    model.queue_output("Summary", lambda request: {"summary": "The caravan crossed the Karakum."})
    preset_id = account.post_json("presets", name="Small context", context_tokens=3000, reply_tokens=200)["id"]
    texts = [f"Stage {index}{' and so the long day went on' * 12}" for index in range(40)]
    conversation_id = create_conversation(account, "Journey", *texts, preset=preset_id, memory="chat")
    account.send_message(conversation_id, "Go on.")
    wait_until(lambda: account.list_results(f"conversations/{conversation_id}/summary"))
    return [RecallProbe("And then?", ("Karakum",), conversation_title="Journey")]


def add_profile(account, model):
    content = "I spend every weekend on beekeeping."
    change = {"quote": content, "kind": "interest", "key": "", "value": "beekeeping", "replaces": 0, "until": ""}
    model.queue_output("ProfileNews", lambda request: {"has_news": True}, prompt_contains=content)
    model.queue_output("ProfileChanges", {"changes": [change]}, prompt_contains=content)
    conversation_id = create_conversation(account, "Hobbies")
    for text in [content, *(f"This is remark {index} about nothing much." for index in range(9))]:
        account.send_message(conversation_id, text)
    wait_until(lambda: "beekeeping" in str(account.get_json("memory")))
    item = account.post_json("memory/items", kind="role", value="surveyor")["data"]
    account.patch_json(f"memory/items/{item['id']}", value="hydrographer")
    return [RecallProbe("Any advice?", ("beekeeping", "hydrographer"), ("surveyor",))]


def add_documents(account):
    account.upload_file("documents", "lease.txt", b"The rent for the flat is due to Mrs Thackeray every month.")
    conversation_id = create_conversation(account, "Recipes")
    recipe = b"The soup recipe needs two spoons of asafoetida."
    account.upload_file("documents", "soup.txt", recipe, conversation=conversation_id)
    return [
        RecallProbe("To whom is the rent for the flat due?", ("Thackeray",)),
        RecallProbe("What does the soup recipe need?", ("asafoetida",), conversation_title="Recipes"),
        RecallProbe("What does the soup recipe need?", excluded_texts=("asafoetida",)),
    ]


def build_chat_archive():
    """Return a ZIP with two Claude conversations, and a SillyTavern log with swipes and one malformed line."""
    conversations = [
        {
            "uuid": title,
            "name": title,
            "created_at": "2024-03-01T10:00:00Z",
            "chat_messages": [{"uuid": f"{title}-0", "sender": "human", "content": [{"type": "text", "text": text}]}],
        }
        for title, text in [("Imported", "My bicycle is a green Brompton."), ("Deleted", "My dentist is Dr Yarrow.")]
    ]
    log_lines = [
        {"user_name": "You", "character_name": "Tamsin", "create_date": 1_700_000_000_000, "chat_metadata": {}},
        {"name": "You", "is_user": True, "mes": "I brought apples.", "send_date": 1_700_000_001_000},
        {"name": "Tamsin", "mes": "Good.", "swipes": ["Good.", "Pears!"], "send_date": 1_700_000_002_000},
    ]
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("conversations.json", json.dumps(conversations))
        archive.writestr("chats/Tamsin/orchard.jsonl", "\n".join([*map(json.dumps, log_lines), "malformed"]))
    return file.getvalue()


def add_imported_conversations(account):
    assert account.import_file("chats.zip", build_chat_archive())["conversations"] == 3
    return [RecallProbe("Which bicycle do I have?", ("Brompton",))]


def add_forgotten_content(account, model):
    """Remove texts from memory in each possible way, after asserting that each was recalled."""
    bank_id = create_conversation(account, "Bank")
    bank_turn = send_and_extract_fact(account, model, bank_id, "I bank with Coutts.", "Banks with Coutts")
    sister_id = create_conversation(account, "Sister")
    send_and_extract_fact(account, model, sister_id, "My sister lives in Tromsø.", "Has a sister in Tromsø")
    [hidden_id] = list_message_ids(account, create_conversation(account, "Hidden", "My violin teacher is Ludmila."))
    [edited_id] = list_message_ids(account, create_conversation(account, "Edited", "My car is a Studebaker."))
    item = account.post_json("memory/items", kind="interest", value="falconry")["data"]
    text = "The orchard has forty plum trees. " * 40 + "\n\nThe spare house key is under the gargoyle."
    account.upload_file("documents", "house.txt", text.encode())
    account.wait_until_idle()
    questions = {
        "Coutts": "Who do I bank with?",
        "Tromsø": "Where does my sister live?",
        "Ludmila": "Who is my violin teacher?",
        "Studebaker": "What is my car?",
        "falconry": "What are my interests?",
        "gargoyle": "Where is the spare house key?",
        "Yarrow": "Who is my dentist?",
    }
    probes = [RecallProbe(question, forgotten_texts=(text,)) for text, question in questions.items()]
    for probe in probes:
        [text] = probe.forgotten_texts
        assert text in capture_prompt(account, model, probe), f"{text!r} was not recalled before it was forgotten"
        # No search covers the profile.
        assert text == "falconry" or text in str(search_memory(account, probe.question))

    account.post_json(f"messages/{bank_turn['message']['id']}/forget")
    [fact] = [fact for fact in account.get_json("memory/facts")["data"] if "Tromsø" in fact["content"]]
    account.delete_resource(f"memory/facts/{fact['id']}")
    account.patch_json(f"messages/{hidden_id}", hidden=True)
    account.patch_json(f"messages/{edited_id}", content="My car is a Citroën.")
    account.delete_resource(f"memory/items/{item['id']}")
    passages = account.get_json("documents/search", q="gargoyle")["data"]
    [passage] = [hit for hit in passages if "gargoyle" in hit["text"]]
    account.delete_resource(f"documents/passages/{passage['passage_id']}")
    [imported] = [chat for chat in account.list_results("conversations") if chat["title"] == "Deleted"]
    account.delete_resource(f"conversations/{imported['id']}")
    return [*probes, RecallProbe("Which car do I drive?", ("Citroën",))]


def script_story_answers(model):
    cast = [{"name": name, "aliases": [], "description": "Works at the harbour.", "voice": "Dry."} for name in CAST]
    flag = {"type": "tone_inconsistency", "location": "Never mind", "issue": "Too light.", "suggestion": "Defer it."}
    voice_check = {"character": "Ines", "flags": [flag], "missed_callbacks": [], "authenticity_score": 0.7}
    shift = {"toward": "Toby", "direction": "deteriorating", "detail": "", "unresolved": "A debt", "callback_seed": ""}
    state = {"name": "Ines", "emotional_state": "wary", "chapter_experience": "Counted the boats"}
    state |= {"new_knowledge": ["One is missing"], "private_thoughts": "Toby knows", "relationship_shifts": [shift]}
    answers = {
        "Bible": {"setting": "A harbour town.", "themes": "Loyalty.", "style": "Third person.", "cast": cast},
        "Outline": {"chapters": [{"title": f"Day {number}", "plan": "The inquiry goes on."} for number in (1, 2, 3)]},
        "VoiceNotes": {"voice_checks": [voice_check], "relationship_dynamics": [], "overall_assessment": "Uneven."},
        "Replacements": {"replacements": [{"find": "Never mind", "replace": "Later for", "reason": "She is guarded."}]},
        "QualityNotes": {"assessment": "Sound.", "characters": 8, "plot": 7, "prose": 8, "dialogue": 9, "pacing": 6},
        "LedgerNotes": {
            "summary": "The boats are counted.",
            "new_cast": [],
            "characters": [state],
            "overall_tension": "Rising",
            "power_balance": "Ines leads",
            "unspoken_things": ["Who kept the light"],
            "new_callbacks": [{"moment": "Toby's joke about other towns", "context": "For a tense moment"}],
            "new_secrets": [{"secret": "Toby put out the light", "known_by": ["Toby"]}],
            "thread_updates": [],
        },
    }
    for schema_name, answer in answers.items():
        model.queue_output(schema_name, lambda request, answer=answer: answer)


def add_story(account, model):
    script_story_answers(model)
    paragraph = "Ines counted the boats twice while Toby held the page flat against the wind. " * 8
    model.queue_reply(*(f"Day {number} began.\n\n“Never mind the map,” Ines said.\n\n{paragraph}" for number in (1, 2)))
    story = account.post_json("stories", title="Saltmere", premise="The harbour light went out.", chapter_count=3)
    path = f"stories/{story['id']}"

    def wait_until_written():
        wait_until(lambda: account.get_json(path)["status"] != "working", 120)
        assert account.get_json(path)["status"] == "idle", account.get_json(path)

    account.post_json(f"{path}/generate", chapters=2)
    wait_until_written()
    account.patch_json(f"{path}/chapters/1/ledger", characters={"Ines": {"emotional_state": "furious"}})
    account.put_json(f"{path}/chapters/1/feedback", pacing="slow", tone="right", connection=3, note="More Toby.")
    account.patch_json(f"{path}/chapters/2", content=f"The second day was rewritten by hand.\n\n{paragraph}")
    wait_until_written()
    assert account.list_results(f"{path}/chapters/2/versions")
