"""What a prompt omits: memories over the token budget, and what a group member does not know."""

import pytest

from characters.models import Character
from conversations.models import Conversation
from conversations.witnesses import ASSISTANT_WITNESS
from tests.support.chat import assert_ok, build_history
from tests.support.learning import get_last_prompt
from usermemory.diary.actions import add_entry
from usermemory.facts.index import index_facts
from usermemory.facts.models import Fact
from usermemory.learning.tests.fixtures import _embedder, character, learn  # noqa: F401
from usermemory.summary.models import SummaryPart


def create_facts(user, contents, **fields):
    facts = [
        Fact(owner=user, witnesses=[ASSISTANT_WITNESS], content=text, author="user", **fields) for text in contents
    ]
    index_facts(facts)
    Fact.objects.bulk_create(facts)


@pytest.mark.parametrize("pinned_count", [200, 2000])
def test_pinned_facts_are_chosen_by_relevance_and_the_rest_are_counted(user, new_chat, pinned_count):
    create_facts(user, ["The user is allergic to peanuts"], pinned=True)
    contents = [
        f"The user keeps tool number {number} on a shelf in the garage" * 3 for number in range(pinned_count - 1)
    ]
    create_facts(user, contents, pinned=True)

    prompt = new_chat(messages=build_history("What should I cook for dinner?")).preview_prompt()

    assert "allergic to peanuts" in str(prompt["sections"])
    cut_count = pinned_count - 1 - str(prompt["sections"]).count("- The user keeps")
    assert prompt["cuts"] == [
        f"Facts: {cut_count:,} more did not fit, {cut_count:,} of them pinned. The most relevant were kept."
    ]


@pytest.mark.parametrize("question", ["What should I cook tonight?", "Suggest a restaurant for Friday."])
def test_many_similar_pinned_facts_do_not_crowd_out_a_distinct_one(user, new_chat, question):
    create_facts(user, ["Is allergic to shellfish"], pinned=True)
    contents = [f"Went to a chess event with colleague number {number} and enjoyed it" for number in range(200)]
    create_facts(user, contents, pinned=True)

    assert "shellfish" in str(new_chat(messages=build_history(question)).preview_prompt()["sections"])


def test_relevant_facts_over_the_token_budget_are_counted(user, new_chat):
    create_facts(user, [f"Dog number {number} barks " + "very loudly " * 30 for number in range(15)])

    prompt = new_chat(messages=build_history("Which dog barks?")).preview_prompt()

    assert prompt["cuts"] == [f"Facts: {15 - str(prompt['sections']).count('Dog number')} more did not fit."]


def test_omitted_and_clipped_diary_entries_are_reported(user, new_chat):
    keeper = Character.objects.create(owner=user, name="Keeper")
    for number in range(105):
        add_entry(keeper, f"Night {number}. " + "The lamp burned. " * 25)
    chat = new_chat(characters=[keeper.pk], messages=build_history("Good evening"))

    prompt = chat.preview_prompt()
    assert prompt["cuts"] == [f"Diary: {105 - str(prompt['sections']).count('Night ')} more did not fit."]

    add_entry(keeper, "The lamp burned. " * 500)
    assert chat.preview_prompt()["cuts"] == ["Diary: 105 more did not fit.", "Diary: 1 shortened to fit."]


def test_clipped_summary_is_reported(user, new_chat, settings):
    settings.CHAT_CONTEXT_TOKENS = 3000
    chat = new_chat(messages=build_history(*["The tide rose again. " * 30] * 31))
    source = {"owner": user, "conversation_id": chat.id, "witnesses": [ASSISTANT_WITNESS]}
    SummaryPart.objects.create(**source, first_position=0, last_position=1, text="They sailed. " * 300)

    assert "Summary: 1 shortened to fit." in chat.preview_prompt()["cuts"]


def test_group_draft_uses_only_what_all_members_know(api, user, new_chat, character, learn, model, settings):  # noqa: F811
    settings.CHAT_CONTEXT_TOKENS = 6000
    mira, oswin = character("Mira"), character("Oswin")
    learn(new_chat(characters=[mira]), "The treasure is buried under the oak")
    Fact.objects.create(owner=user, witnesses=[mira], content="The map is in the attic", pinned=True, author="user")
    learn(new_chat(characters=[mira, oswin]), "The treasure is made of silver", "The treasure weighs a ton")
    add_entry(Character.objects.get(pk=mira), "I distrust the ferryman.")
    chat = new_chat(
        characters=[mira], messages=build_history(*["The tide rose again. " * 30] * 40, "I hid a dagger.", "Good.")
    )
    source = {"owner": user, "conversation": Conversation.objects.get(pk=chat.id), "witnesses": [mira]}
    SummaryPart.objects.create(**source, first_position=0, last_position=1, text="They stole a barge.")
    assert_ok(api.post(f"{chat.url}/members", {"character": oswin}))
    model.queue_reply("Where is the treasure buried, and what is it made of?")
    chat.send("Mira, where is the treasure buried?")
    private_words = ["oak", "attic", "ferryman", "dagger", "barge"]
    assert [word for word in private_words if word in get_last_prompt(model)] == private_words

    assert_ok(api.post(f"{chat.url}/impersonate"))

    assert [word for word in private_words if word in get_last_prompt(model)] == []
    assert "silver" in get_last_prompt(model)
    assert "Mira, where is the treasure buried?" in get_last_prompt(model)
