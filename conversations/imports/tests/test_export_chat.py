from datetime import UTC, datetime

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from characters.actions.characters import create_character
from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.models import Conversation, Version

from .samples import build_tavern_line, build_tavern_log

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12).map("a{}".format)
messages = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "assistant", "system"]),
        "texts": st.lists(texts, min_size=1, max_size=3),
        "selected": st.integers(0, 2),
        "speaker": st.integers(0, 1),
        "hidden": st.booleans(),
        "forgotten": st.booleans(),
        "created_at": st.datetimes(datetime(1990, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    }
)


def snapshot_chat(chat):
    lines = [
        (
            message.role,
            message.current_index,
            message.hidden,
            message.forgotten,
            message.created_at,
            [(version.content, version.speaker_id) for version in message.versions.all()],
        )
        for message in chat.messages.order_by("position")
    ]
    return chat.title, chat.note, chat.memory, chat.character_ids, lines


def download_file(client, url):
    response = client.get(url)
    return b"".join(response.streaming_content), response["Content-Disposition"]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(messages, min_size=1, max_size=4), st.integers(0, 2), texts, st.sampled_from(["on", "chat", "off"]))
def test_tavern_export_round_trips_through_import(importer, user, lines, size, note, memory):
    cast = [
        user.characters.filter(name=name).first() or create_character(user, name) for name in ["Mara", "Finn"][:size]
    ]
    drafts = []
    for fields in map(dict, lines):
        speaker_index = fields.pop("speaker")
        speaker = cast[speaker_index % size] if cast and fields["role"] == "assistant" else None
        versions = [Version(content=text, speaker=speaker) for text in fields.pop("texts")]
        drafts.append(MessageDraft(versions=versions, **fields | {"selected": fields["selected"] % len(versions)}))
    chat, _ = create_conversation(user, cast, drafts, title="A title", note=note, memory=memory)
    file, _ = download_file(importer.api, f"/api/conversations/{chat.pk}/export.jsonl")

    job = importer.start_import(file)
    importer.worker.run(["model"])

    copy = Conversation.objects.latest("pk")
    assert copy != chat
    assert snapshot_chat(copy) == snapshot_chat(chat)
    user.imports.filter(pk=job["id"]).delete()


def test_markdown_export_contains_current_versions(importer, pages):
    importer(
        build_tavern_log(
            build_tavern_line("You", "Hi", is_system=True),
            build_tavern_line("*Mara*", "Two", swipes=["One", "Two"], swipe_id=1),
        ),
        "Café; 1",
    )

    text, disposition = download_file(pages, f"/chats/{importer.list_chats()[0].id}/export.md")

    assert text.decode() == (
        "# Café; 1\n\n**You** (2023-11-14 22:13, hidden)\n\nHi\n\n**\\*Mara\\*** (2023-11-14 22:13)\n\nTwo\n"
    )
    assert disposition == "attachment; filename*=utf-8''caf%C3%A9-1.md"
