import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core.files.uploadedfile import SimpleUploadedFile

from characters.models import Persona
from conversations.generation.replies import prompt_limiter
from memoryproject.llm.models import Usage
from tests.support.account import find_marker_locations
from tests.support.chat import assert_ok, parse_events


@pytest.fixture
def chat(new_chat, create_character, user):
    Persona.objects.create(owner=user, name="Rin", description="A ferry pilot.", is_default=True)
    return new_chat(characters=[create_character("Keeper", first_mes="Who knocks?")])


def request_draft(chat, **body):
    return chat.api.post(f"{chat.url}/impersonate", body)


def test_draft_uses_persona_and_stores_only_usage(chat, model):
    model.queue_reply("Rin: A quokka knocks.")

    assert assert_ok(request_draft(chat)) == {"content": "A quokka knocks."}

    request = model.requests[-1]
    assert all(text in request.text for text in ["A ferry pilot.", "Who knocks?", "the next message that Rin sends"])
    assert request.body["stop_sequences"] == ["\nKeeper:"]
    assert (chat.list_texts(), find_marker_locations("quokka")) == (["Who knocks?"], set())
    assert Usage.objects.get().output_tokens > 0


@pytest.mark.parametrize("model_output", ["the door.", "I open the door.", "Rin: I open the door."])
def test_draft_continues_typed_prefix(chat, model, model_output):
    model.queue_reply(model_output, model_output)

    assert assert_ok(request_draft(chat, content="I open"))["content"] == "I open the door."
    assert model.requests[-1].text.endswith("where they end.\n\nI open")
    assert (
        "".join(data["text"] for _, data in parse_events(request_draft(chat, content="I open", stream=True)))
        == " the door."
    )


def test_imported_preset_supplies_impersonation_prompt(chat, model, api):
    document = {"temperature": 1, "impersonation_prompt": "[Be {{user}}, not {{char}}]"}
    file = SimpleUploadedFile("mine.json", json.dumps(document).encode())
    chat.update(preset=assert_ok(api.post("/api/presets", {"file": file}, format="multipart"))["id"])

    assert_ok(request_draft(chat))

    assert model.requests[-1].text.endswith("Who knocks?\n\n[Be Rin, not Keeper]")


def test_group_draft_addresses_last_speaker(new_chat, create_character, model):
    chat = new_chat(characters=[create_character(name, description=f"{name}'s card") for name in ["Keeper", "Pilot"]])
    chat.send("Pilot?")

    assert_ok(request_draft(chat))

    assert "Pilot's card" in model.requests[-1].text
    assert model.requests[-1].body["stop_sequences"] == ["\nPilot:", "\nKeeper:"]


def test_limits_reject_draft_before_model_call(chat, model, settings):
    settings.MAX_REPLIES_A_MINUTE = 1
    assert_ok(request_draft(chat))
    assert request_draft(chat).json()["code"] == "rate_limited"

    settings.MAX_REPLIES_A_MINUTE, settings.DAILY_COST_CAP = 60, 0
    assert request_draft(chat, stream=True).json()["code"] == "cost_cap_reached"
    assert request_draft(chat, content="a" * 200_001).status_code == 413
    assert len(model.requests) == 1


def test_model_failure_is_reported(chat, model, pages):
    model.queue_failure("overloaded", times=2)

    assert request_draft(chat).json()["code"] == "model_unavailable"
    [(name, data)] = parse_events(pages.post(f"/chats/{chat.id}/impersonate"))
    assert name == "error" and data["code"] == "model_unavailable"


def test_draft_waits_for_prompt_limiter(chat, model):
    async def request_draft_while_limiter_is_full():
        async with AsyncExitStack() as held_slots:
            for _ in range(prompt_limiter.slot_count):
                await held_slots.enter_async_context(prompt_limiter.hold_slot())
            response = await sync_to_async(request_draft)(chat)
            # The draft had to wait for a held slot to expire, so that slot is free now.
            async with asyncio.timeout(0), prompt_limiter.hold_slot():
                return response

    model.queue_reply("A quokka knocks.")

    assert assert_ok(async_to_sync(request_draft_while_limiter_is_full)()) == {"content": "A quokka knocks."}
