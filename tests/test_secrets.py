"""Secrets are redacted from everything that memory and background jobs send to a model."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from characters.models import Character
from memoryproject.search.text.passages import split_passages
from memoryproject.search.text.secrets import Redactor
from tests.support.chat import assert_ok, build_history
from tests.support.learning import filter_requests, get_last_prompt
from usermemory.diary.actions import add_entry
from usermemory.facts.models import Fact
from usermemory.learning.tests.fixtures import _embedder  # noqa: F401
from usermemory.profile.models import Item

COMMIT_HASH = "9fceb02d0ae598e95dc970b74767f19372d61af8"


@pytest.mark.parametrize(
    ("history", "question", "secret"),
    [
        (["My wifi password is tulip4471."], "What is my wifi password?", "tulip4471"),
        (["What's the wifi password?", "sunflower"], "Tell me the wifi password", "sunflower"),
        (
            ["The password is swordfish", "Noted: swordfish unlocks the cellar."],
            "What unlocks the cellar?",
            "swordfish",
        ),
        (
            [
                "My door code is 48213",
                "Noted.",
                "Nice weather",
                "It is.",
                "And?",
                "Type 48213 to enter the greenhouse.",
            ],
            "How do I enter the greenhouse?",
            "48213",
        ),
        (["I pay the plumber with 4111 1111 1111 1111"], "How do I pay the plumber?", "1111"),
    ],
)
def test_recalled_messages_are_redacted(new_chat, model, worker, history, question, secret):
    new_chat(messages=build_history(*history))
    worker.run(["index"])

    (chat := new_chat()).send(question)

    assert "[secret]" in get_last_prompt(model)
    assert secret not in get_last_prompt(model) + str(chat.preview_prompt())
    assert get_last_prompt(model).count("<recalled>") == get_last_prompt(model).count("</recalled>") == 1


def test_document_is_redacted_across_passages_and_keeps_identifiers(api, chat, model, worker):
    text = "filler " * 98 + f"4111 1111 1111 1111 paid for the kayak, order 4012888888881881, built from {COMMIT_HASH}"
    assert text[: split_passages(text)[0][1]].endswith("4111 1111")
    assert_ok(api.post("/api/documents", {"file": SimpleUploadedFile("notes.txt", text.encode())}, format="multipart"))
    worker.run()

    chat.send("Which order paid for the kayak?")

    assert f"[secret] paid for the kayak, order 4012888888881881, built from {COMMIT_HASH}" in get_last_prompt(model)
    assert "1111" not in get_last_prompt(model)


def test_stored_memories_are_redacted_in_reply_and_draft(api, user, new_chat, model):
    keeper = Character.objects.create(owner=user, name="Keeper", knows_user=True)
    add_entry(keeper, "She said that her PIN is 48213.")
    Fact.objects.create(owner=user, witnesses=[0], content="The password is tulip4471", pinned=True, author="user")
    Item.objects.create(owner=user, kind="interest", value="Pays with 4111 1111 1111 1111")
    chat = new_chat(characters=[keeper.pk])

    chat.send("Good evening")
    assert_ok(api.post(f"{chat.url}/impersonate"))

    for request in filter_requests(model, None):
        assert all(f"{text} [secret]" in request.text for text in ["PIN is", "password is", "Pays with"])


def test_background_requests_are_redacted_and_chat_history_is_not(api, user, new_chat, model, worker):
    keeper = Character.objects.create(owner=user, name="Keeper", knows_user=True)
    chat = new_chat(characters=[keeper.pk])
    chat.send("My router password is tulip4471 and I live in Lisbon.")
    worker.run()
    model.queue_reply("Type tulip4471 on the router's page.")
    chat.send("I work as a baker. How do I get into the router?")
    assert "tulip4471" in get_last_prompt(model)
    reply_requests = filter_requests(model, None)
    worker.run()
    assert_ok(api.post(f"/api/characters/{keeper.pk}/memories", {"conversation": chat.id}))

    requests = [request for request in model.requests if request not in reply_requests]
    assert {request.schema_name for request in requests if "[secret]" in request.text} >= {"Title", "Facts", None}
    assert [request.schema_name for request in requests if "tulip4471" in request.text] == []


def test_role_play_keeps_fictional_password_only(user, new_chat, model, worker):
    guard = Character.objects.create(owner=user, name="Guard").pk
    new_chat(characters=[guard], messages=build_history("The password for the guild is swordfish."))
    new_chat(characters=[guard], messages=build_history("My email password is marmalade."))
    worker.run(["index"])

    new_chat(characters=[guard]).send("What is the password for the guild, and for email?")

    assert "guild is swordfish" in get_last_prompt(model)
    assert "email password is [secret]" in get_last_prompt(model)


@pytest.mark.parametrize(
    "texts",
    [
        [f"The fix is in {COMMIT_HASH}."],
        ["md5: 9e107d9d372bb6826bd81d3542a419d6", "Tracking number 1Z999AA10123456784X2B7"],
        ["The product code is AB1234", "My password is incorrect"],
        ["The API key is generated on first start."],
        ["Did you reset the password?", "Yesterday"],
        ["What is a good password?", "Choose a long one."],
        ["my password is [secret]."],
    ],
)
def test_ordinary_text_is_unchanged(texts):
    assert Redactor().redact_messages(texts) == texts


@pytest.mark.parametrize(
    "name",
    [
        *("PIN", "pincode", "pin number", "passwd", "passord", "passkey", "pass", "mot de passe", "login", "log-in"),
        *("API_KEY", "db_pass", "client_secret", "door code", "backup codes", "combo", "combination", "padlock"),
        *("seed phrase", "recovery words", "security answer", "hasło"),
    ],
)
def test_named_value_is_redacted(name):
    assert Redactor().redact_text(f"{name}: 48213") == f"{name}: [secret]"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("It opens with {}", "48213"),
        ("It unlocks with {}", "48213"),
        ("I signed in as ada / {}", "hunter"),
        ("I logged in as ada / {}", "hunter"),
        ("Use {} there", "AKIA" + "ABCDEFGH" * 2),
        ("Use {} there", "hf_abcdefghi1"),
        ("Use {} there", "eyJabcdefghij.abcdefghij"),
        ("{}", "Gh" * 32),
        ("{}\n-----END PRIVATE KEY", "abcd="),
    ],
)
def test_unnamed_secret_is_redacted(template, secret):
    assert Redactor().redact_text(template.format(secret)) == template.format("[secret]")


@given(st.data())
def test_no_fragment_of_a_secret_survives_a_passage_boundary(data):
    text = data.draw(
        st.sampled_from(["my password is ZQ7XZQ7X ok", "pay 4111 1111 1111 1111 ok", "sk-ZQ7XZQ7XZQ7X ok"])
    )
    start = data.draw(st.integers(0, len(text)))
    stop = data.draw(st.integers(start, len(text)))

    redacted = Redactor().redact_passage(text[start:stop], text[:start], text[stop:])

    assert not set(redacted) & set("ZQ7X41")
