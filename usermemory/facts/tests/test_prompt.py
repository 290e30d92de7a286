import pytest

from tests.support.chat import assert_ok
from tests.support.learning import (
    build_fact,
    filter_requests,
    get_last_prompt,
    list_fact_contents,
    list_facts,
    queue_pair_relation,
)


@pytest.fixture
def get_facts_section(new_chat, model, settings):
    """Return a function that returns the facts section of the first prompt of a new chat."""
    settings.MEMORY_SOURCES = ["usermemory.facts.source.facts"]

    def get_facts_section(text, **fields):
        new_chat(**fields).send(text, memory_enabled=True)
        return get_last_prompt(model).partition("<facts>")[2]

    return get_facts_section


def test_relevant_facts_enter_the_prompt_and_are_listed(api, new_chat, learn, model, settings):
    settings.MEMORY_SOURCES = ["usermemory.facts.source.facts"]
    learn(new_chat(), "Some news", "The user has a greyhound called Biscuit", "The user files taxes in April")
    reply = (chat := new_chat()).send("Name my dog")

    assert "Biscuit" in get_last_prompt(model)
    assert "taxes" not in get_last_prompt(model)
    assert [item["text"] for item in chat.list_memories(reply)] == ["The user has a greyhound called Biscuit"]
    assert [item["content"] for item in list_facts(api) if item["last_accessed"]] == [
        "The user has a greyhound called Biscuit"
    ]


def test_facts_match_by_terms_without_embedder_and_are_embedded_later(
    new_chat, learn, get_facts_section, settings, worker
):
    embedder, settings.RECALL_EMBEDDER = settings.RECALL_EMBEDDER, ""
    learn(new_chat(), "Some news", "The user has a greyhound")
    assert "greyhound" in get_facts_section("Tell me about greyhounds")
    settings.RECALL_EMBEDDER = embedder
    assert "greyhound" not in get_facts_section("Name my dog")
    worker.poll_and_run()
    assert "greyhound" in get_facts_section("Name my dog")


def test_pinned_facts_always_enter_prompt_and_others_respect_budget(api, get_facts_section):
    assert_ok(api.post("/api/memory/facts", {"content": "Zoe is left-handed", "pinned": True}))
    for number in range(30):
        assert_ok(api.post("/api/memory/facts", {"content": f"Dog number {number} barks " + "very loudly " * 10}))
    assert "Zoe" in get_facts_section("Hello!")
    section = get_facts_section("Which dog barks?")
    assert "Zoe" in section
    assert 3 < section.count("Dog number") < 20


def test_fact_is_omitted_if_its_message_is_recalled(new_chat, learn, model):
    learn(new_chat(), "My greyhound is called Biscuit", "The user owns the greyhound Biscuit")
    new_chat().send("What is my greyhound called?")
    assert "My greyhound is called Biscuit" in get_last_prompt(model)
    assert "The user owns" not in get_last_prompt(model)


def test_regenerated_reply_excludes_later_facts(api, chat, learn, model):
    _, first = learn(chat, "Tell me about dogs")
    learn(chat, "Remember that my dog is Biscuit")
    chat.regenerate(first)
    assert "Biscuit" not in get_last_prompt(model)


def test_contradiction_hides_older_fact_until_newer_is_deleted(api, new_chat, learn, model, get_facts_section):
    learn(new_chat(), "Home is Paris", "The user lives in Paris")
    queue_pair_relation(model, "contradicts")
    message, _ = learn(chat := new_chat(), "Home is Rome now", "The user lives in Rome")

    assert list_fact_contents(api) == ["The user lives in Rome"]
    assert "Paris" not in filter_requests(model, "Facts")[-1].text
    assert "- No longer true: The user lives in Paris" in get_facts_section("Which city do I live in?")
    chat.delete(message)
    assert "- The user lives in Paris" in get_facts_section("Which city do I live in?")


def test_exact_duplicate_makes_no_comparison_call(api, chat, learn, model):
    learn(chat, "Bees are mine", "The user keeps bees")
    learn(chat, "Yes, bees", "The user keeps bees.")
    assert (len(list_facts(api)), len(list_facts(api, include_hidden=True)), filter_requests(model, "Pairs")) == (
        1,
        2,
        [],
    )


def test_facts_are_visible_only_to_witnesses(api, new_chat, character, learn, model, get_facts_section):
    mira, oswin = character("Mira"), character("Oswin", knows_user=True)
    learn(new_chat(), "Home is Paris", "The user lives in Paris")
    learn(new_chat(characters=[mira]), "Home is Gondor", "The user lives in Gondor")
    assert filter_requests(model, "Pairs") == []
    queue_pair_relation(model, "contradicts")
    learn(new_chat(characters=[oswin]), "Home is Rome now", "The user lives in Rome")

    def list_cities(**fields):
        section = get_facts_section("Which city do I live in?", **fields)
        return [city for city in ["Paris", "Gondor", "Rome"] if f"- The user lives in {city}" in section]

    assert (list_cities(), list_cities(characters=[mira]), list_cities(characters=[oswin])) == (
        ["Paris"],
        ["Gondor"],
        ["Rome"],
    )
    assert list_cities(memory="chat") == []
    assert list_fact_contents(api, character=0) == ["The user lives in Paris"]


def test_new_member_gets_no_fact_from_unwitnessed_message(api, new_chat, character, model, worker):
    mira, oswin = character("Mira"), character("Oswin")
    chat = new_chat(characters=[mira, character("Wren")], order="hand")
    chat.send_turn("The key is under the stone")
    assert_ok(api.post(f"{chat.url}/members", {"character": oswin}))
    model.queue_output("Facts", {"facts": [build_fact("under the stone")]})
    assert_ok(api.post(f"{chat.url}/reply", {"character": oswin}))
    worker.run()
    assert (list_fact_contents(api, character=mira), list_fact_contents(api, character=oswin)) == (
        ["under the stone"],
        [],
    )
