from hypothesis import given
from hypothesis import strategies as st

from characters.models import Character, Lorebook, Persona, Preset
from conversations.prompt.window import HistoryMessage, choose_window, plan_next_start, take_until_overflow
from memoryproject.llm.models import Usage
from memoryproject.llm.tokens import estimate_tokens
from tests.support.chat import Chat, assert_ok, build_history

FILLER = "and so the day went on " * 20


def list_section_names(prompt):
    return [section["name"] for section in prompt["sections"]]


def list_cache_hit_ratios():
    return [row.cached_tokens / row.input_tokens for row in Usage.objects.filter(purpose="reply").order_by("pk")]


def test_per_turn_memories_follow_last_cache_breakpoint(new_chat, model, memory_source):
    chat = new_chat(messages=build_history(*[FILLER] * 20))
    for index in range(3):
        memory_source.texts_by_ref = {1: f"Note number {index}"}
        chat.send(f"Question {index}")

    *_, question, memory = model.requests[-1].body["messages"][-1]["content"]
    assert question["text"] == "Question 2" and "cache_control" in question
    assert "Note number 2" in memory["text"] and "cache_control" not in memory
    assert min(list_cache_hit_ratios()[1:]) > 0.9


def test_full_window_rarely_moves_and_stays_within_budget(new_chat, model, settings):
    settings.CHAT_CONTEXT_TOKENS = 6000
    chat = new_chat(messages=build_history(*(f"Message {number}: {FILLER}" for number in range(100))))

    for index in range(30):
        chat.send(f"Turn {index}: {FILLER}")

    prompt = chat.preview_prompt()
    assert prompt["tokens"] <= prompt["budget"] == 5000
    assert prompt["cuts"][0].startswith("Older messages")
    assert max(row.input_tokens for row in Usage.objects.all()) < 5000
    assert 1 <= sum(ratio < 0.7 for ratio in list_cache_hit_ratios()[1:]) <= 3


def test_memory_source_receives_window_start(new_chat, model, memory_source, settings):
    settings.CHAT_CONTEXT_TOKENS = 3000
    chat = new_chat(messages=build_history(*(f"Message {number}: {FILLER}" for number in range(100))))

    chat.send("Hello")

    window_start = memory_source.contexts[0].window_start
    assert f"Message {window_start}:" in model.requests[-1].text
    assert f"Message {window_start - 1}:" not in model.requests[-1].text


def test_oversized_message_is_truncated_in_middle_and_reported(chat, model, pages, settings):
    settings.CHAT_CONTEXT_TOKENS = 3000

    chat.send(f"The start. {FILLER * 100} The middle. {FILLER * 100} The question?")

    prompt = model.requests[-1].text
    assert "The start." in prompt and "The question?" in prompt and "The middle." not in prompt
    assert "did not see its middle" in pages.get(f"/chats/{chat.id}").text


def test_oversized_card_fails_with_prompt_too_long(new_chat, create_character, settings):
    settings.CHAT_CONTEXT_TOKENS = 1000
    chat = new_chat(characters=[create_character("Keeper", description=FILLER * 20)])

    assert chat.post("Hello").json()["code"] == "prompt_too_long"
    assert chat.list_texts()[0] == "Hello"


def test_show_prompt_reports_cache_invalidation(new_chat, create_character, api):
    keeper_id = create_character("Keeper", description="Tends the light.")
    chat = new_chat(characters=[keeper_id])
    message = chat.send_turn("Hello")["message"]
    assert chat.preview_prompt()["cache_notes"] == []

    chat.update_message(message, content="Good evening")
    assert "an earlier message changed" in chat.preview_prompt()["cache_notes"][0]

    Character.objects.update(description="Tends the garden.")
    assert "“Description”" in chat.preview_prompt()["cache_notes"][0]


def test_keyed_lore_follows_history_and_reports_its_key(new_chat, create_character, user, pages):
    lorebook = Lorebook.objects.create(owner=user, name="Coast")
    lorebook.entries.create(keys=["reef", "lamp"], content="The lamp burns whale oil.", comment="The lamp")
    chat = new_chat(characters=[create_character("Keeper", description="Says {{mystery}}.")], lorebooks=[lorebook.pk])
    reply = chat.send("Is the lamp lit?")

    prompt = assert_ok(chat.api.get(f"/api/messages/{reply['id']}/prompt"))

    assert [(section["cache"], "whale oil" in section["text"]) for section in prompt["sections"][-2:]] == [
        (True, False),
        (False, True),
    ]
    assert prompt["lore"] == ["The lamp fired on “lamp”."]
    page = pages.get(f"/messages/{reply['id']}/prompt").text
    assert "fired on “lamp”" in page and "{{mystery}}" in page and "As it was sent" in page


def test_notes_are_inserted_at_depth_after_cache_breakpoint(new_chat, create_character):
    keeper_id = create_character("Keeper", depth_prompt="Stay gruff.", depth_prompt_depth=1)
    chat = new_chat(characters=[keeper_id], note="It storms.", note_depth=3, messages=build_history(*"abcde"))

    sections = chat.preview_prompt()["sections"]

    assert [section["text"] for section in sections[2:]] == ["a", "b", "It storms.", "c", "d", "Stay gruff.", "e"]
    assert [section["text"] for section in sections[2:] if section["cache"]] == ["b"]


def test_example_dialogue_is_dropped_before_history(new_chat, create_character, settings):
    settings.CHAT_CONTEXT_TOKENS = 3000
    keeper_id = create_character("Keeper", mes_example="<START>\n{{char}}: Mind the stairs.")

    assert "Example dialogue" in list_section_names(
        new_chat(characters=[keeper_id], messages=build_history(FILLER)).preview_prompt()
    )
    assert "Example dialogue" not in list_section_names(
        new_chat(characters=[keeper_id], messages=build_history(*[FILLER] * 40)).preview_prompt()
    )


def test_preset_sets_samplers_and_memory_position(new_chat, create_character, user, model, memory_source):
    model.set_protocol("openai")
    prompts = [{"identifier": "main", "content": "You know: {{primary}}"}]
    Preset.objects.create(owner=user, name="Mine", is_default=True, temperature=0.3, reply_tokens=99, prompts=prompts)
    memory_source.texts_by_ref = {1: "The cat is Miso"}

    new_chat(characters=[create_character("Keeper")]).send("Hello")

    request = model.requests[-1]
    assert (request.body["temperature"], request.body["max_tokens"]) == (0.3, 99)
    assert "You know: The cat is Miso" in request.text and request.text.count("Miso") == 1


def test_default_persona_and_macros_apply_to_role_play_only(new_chat, create_character, user, model):
    Persona.objects.create(owner=user, name="Captain", description="Has one eye.", is_default=True)

    message = new_chat(characters=[create_character("Keeper")]).send_turn("{{user}} greets {{char}}")["message"]
    assert (message["name"], message["content"]) == ("Captain", "Captain greets Keeper")
    assert "Has one eye." in model.requests[-1].text

    assert new_chat().send_turn("Explain {{user}}")["message"]["content"] == "Explain {{user}}"
    assert "Has one eye." not in model.requests[-1].text


def test_deleting_message_unsets_its_variables(new_chat, create_character, model):
    chat = new_chat(characters=[create_character("Keeper", scenario="The word is [{{getvar::word}}].")])
    message = chat.send_turn("Listen. {{setvar::word::tide}}")["message"]
    chat.send("Again")
    assert "The word is [tide]." in model.requests[-1].text

    chat.delete(message)
    chat.send("Once more")

    assert "The word is []." in model.requests[-1].text


def test_selected_greeting_sets_its_variables(new_chat, create_character, model):
    greetings = {"first_mes": "Hi.{{setvar::mood::calm}}", "alternate_greetings": ["Out!{{setvar::mood::cross}}"]}
    chat = new_chat(characters=[create_character("Keeper", scenario="Mood: {{getvar::mood}}.", **greetings)])
    chat.update_message(chat.initial_messages[0], version=1)

    chat.send("Hello")

    assert "Mood: cross." in model.requests[-1].text


@given(st.lists(st.integers(1, 100), min_size=1, max_size=80), st.integers(100, 1000))
def test_window_fits_budget_includes_newest_and_keeps_stable_start(token_counts, budget):
    lines, window_start, planned_start = [], 0, 0
    for position, token_count in enumerate(token_counts):
        lines.append(HistoryMessage(position, position, "user", "", "", "", token_count))
        window = choose_window(lines, window_start, budget, planned_start)
        for read_budget in [budget, 2 * budget]:
            assert (
                choose_window(
                    take_until_overflow(reversed(lines), read_budget, window_start),
                    window_start,
                    budget,
                    planned_start,
                )
                == window
            )
        planned_start = plan_next_start(window, budget, planned_start)

        assert window == lines[-len(window) :]
        assert sum(line.tokens for line in window) <= budget
        assert choose_window(lines, window[0].position, budget, 0) == window
        if 0.3 * budget <= sum(token_counts[window_start : position + 1]) <= budget:
            assert window[0].position == window_start
        window_start = window[0].position


def test_starter_prompt_is_shorter_for_token_heavy_language(api, starter):
    def count_prompt_tokens(text):
        Chat(api, messages=build_history(*[text] * 100)).send(text)
        return estimate_tokens(starter.requests[-1].text)

    assert count_prompt_tokens("어제 언니와 함께 시장에 갔지만 문이 닫혀 있었습니다. " * 3) < 0.6 * count_prompt_tokens(
        FILLER
    )
