"""An account with rows in every table, and a search for a marker in all storage."""

import base64
import io
import json
import zipfile
from pathlib import Path

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from PIL import Image, PngImagePlugin

from characters.actions.cards import import_card
from characters.actions.characters import save_character
from characters.actions.lorebooks import import_lorebook
from characters.actions.presets import import_preset, save_preset
from characters.actions.rows import save_row
from characters.models import Persona
from conversations.imports.tests.samples import Importer, build_card, build_tavern_line, build_tavern_log, build_zip
from conversations.models import Conversation, Message
from conversations.projects.models import Project
from memoryproject.celery import app
from stories import models as stories
from stories.codex.models import CodexEntry
from stories.continuity.models import ContinuityFlag
from stories.recall.index import build_passages
from stories.recall.models import SceneMemory
from stories.recall.ranking import encode_terms
from usermemory.diary.models import DiarySchedule
from usermemory.facts.models import Fact, TurnMessage
from usermemory.profile.models import Change, Item, MessageAnalysisState, Profile
from usermemory.summary.models import SummaryPart
from usermemory.tools.models import ForgetProposal

from .chat import Chat, assert_ok, build_history
from .users import create_api_client


def build_png_with_comment(comment):
    buffer, png_info = io.BytesIO(), PngImagePlugin.PngInfo()
    png_info.add_text("Comment", comment)
    Image.new("RGB", (8, 8), "teal").save(buffer, "PNG", pnginfo=png_info)
    return buffer.getvalue()


class PopulatedAccount:
    """Populate every table for `user` with text that contains `marker`.

    One character, one chat and one message each get an additional, more specific marker.
    """

    def __init__(self, user, worker, model, marker):
        self.user, self.api, self.marker = user, create_api_client(user), marker
        self.importer = Importer(self.api, worker)
        self.character_marker, self.chat_marker, self.message_marker = (
            f"{marker}{suffix}" for suffix in ("card", "chat", "line")
        )
        self._add_character(model)
        self._add_chat(worker, model)
        self._add_memories()
        self._add_story()
        self.project = Project.objects.create(owner=user, name=marker, instructions=marker, memory="isolated")

    def _add_character(self, model):
        user, text = self.user, self.character_marker
        book = {"entries": [{"keys": [text], "content": text}]}
        self.character, _ = import_card(
            user, build_card(text, character_book=book, extensions={"own": text}), f"{text}.png"
        )
        save_character(self.character, picture=build_png_with_comment(text))
        lorebook = import_lorebook(user, json.dumps({"entries": [{"keys": ["sea"], "content": self.marker}]}).encode())
        lorebook.characters.add(self.character)
        persona = save_row(Persona(owner=user), name=self.marker, is_default=True)
        preset, _ = import_preset(user, json.dumps({"name": self.marker, "temperature": 1}).encode())
        save_preset(preset, is_default=True)
        chat_log = build_tavern_log(
            build_tavern_line("You", f"I brought {text}."),
            build_tavern_line(text, "Good.", swipes=["Good.", text]),
            character=text,
        )
        self.importer(build_zip({f"chats/{text}/{text}.jsonl": chat_log + b"\nbroken"}), f"{text}.zip")
        [self.character_chat] = self.importer.list_chats()
        self.character_chat.update(persona=persona.pk, preset=preset.pk, lorebooks=[lorebook.pk])
        model.queue_reply(f"Dear diary, I met {text} today, and it went well.")
        assert_ok(
            self.api.post(f"/api/characters/{self.character.pk}/memories", {"conversation": self.character_chat.id})
        )
        DiarySchedule.objects.create(character=self.character, every=50)
        self.diary_reply = self.character_chat.send("Do you remember?")

    def _add_chat(self, worker, model):
        history = build_history(
            f"My parrot is called {self.message_marker}.", "A fine name.", f"I like {self.chat_marker}.", "So do I."
        )
        self.chat = Chat(self.api, title=self.chat_marker, messages=history)
        self.message = self.chat.initial_messages[0]
        notes = SimpleUploadedFile(f"{self.chat_marker}.txt", f"Notes on {self.chat_marker}.".encode())
        assert_ok(self.api.post("/api/documents", {"file": notes, "conversation": self.chat.id}, format="multipart"))
        worker.run()
        self.question_chat = Chat(self.api, title=self.marker)
        self.reply = self.question_chat.send("What is my parrot called?")
        self.question_chat.update_message(self.question_chat.list_messages()[0], content=f"And {self.marker}?")
        self.fork = self.question_chat.fork(self.reply)
        self._add_withdrawn_reply()
        worker.run()

    def _add_withdrawn_reply(self):
        chat = Chat(self.api, title=self.marker, messages=build_history("I breed axolotls.", "So you breed axolotls."))
        chat.update_message(chat.initial_messages[0], hidden=True)

    def _add_memories(self):
        user, text = self.user, self.message_marker
        message = Message.objects.get(pk=self.message["id"])
        chat = Conversation.objects.get(pk=self.chat.id)
        source = {"owner": user, "conversation": chat, "witnesses": message.witnesses}
        older_fact = Fact.objects.create(owner=user, witnesses=[self.character.pk], content=self.marker, author="user")
        fact = Fact.objects.create(
            **source, content=text, quote=text, quoted=message, position=0, hides=[older_fact.origin]
        )
        fact.sources.add(message.current)
        fact.context_sources.add(message.current)
        TurnMessage.objects.create(message=message, conversation=chat, turn=self.chat.initial_messages[1]["id"])
        Profile.objects.update_or_create(owner=user, defaults={"total_updates": 1})
        item = Item.objects.create(owner=user, kind="interest", value=text)
        item.sources.add(message.current)
        item.context_sources.add(message.current)
        Change.objects.create(owner=user, item=item, update=1, after=item.get_state(), type="initial", trigger="chat")
        MessageAnalysisState.objects.create(message=message, conversation=chat, analysed=True)
        SummaryPart.objects.create(**source, first_position=0, last_position=1, text=text)
        ForgetProposal.objects.create(owner=user, client=self.marker, references=[["facts", fact.ref]])
        chat.digests.update(text=text)

    def _add_story(self):
        text = self.marker
        self.story = stories.Story.objects.create(owner=self.user, title=text, premise=text)
        chapter = stories.Chapter.objects.create(story=self.story, number=1, content=text, published=True)
        stories.CastMember.objects.create(story=self.story, name=text, found_in=chapter)
        stories.Charge.objects.create(story=self.story, step="draft", cost="0.000123")
        stories.LedgerEntry.objects.create(chapter=chapter, data={"summary": text}, complete=True)
        voice = {"voice_checks": [], "relationship_dynamics": {text: text}, "overall_assessment": text}
        stories.VoiceReview.objects.create(chapter=chapter, data=voice)
        stories.QualityReview.objects.create(
            chapter=chapter, data={"score": 7, "scores": {}, "assessment": text}, score=7
        )
        stories.Revision.objects.create(chapter=chapter, before=text, replacements=[])
        stories.Feedback.objects.create(chapter=chapter, pacing="right", tone="right", connection=3, note=text)
        entry = CodexEntry.objects.create(story=self.story, name=text, description=text)
        entry.details.create(chapter=chapter, attribute=text, value=text, quote=text)
        quotes = {"sentence": text, "issue": text, "evidence": text}
        ContinuityFlag.objects.create(chapter=chapter, kind="contradiction", evidence_chapter=chapter, **quotes)
        SceneMemory.objects.create(character=self.character, chapter=chapter, text=text, terms=encode_terms(text))
        self.story.autosaves.create(chapter=chapter, content=f"More {text}", base_checksum="stale")
        build_passages(chapter.pk, text)[0].save()


def download_export(api):
    response = api.get("/api/account/export")
    assert response.status_code == 200
    return b"".join(response.streaming_content)


def read_zip_members(export):
    with zipfile.ZipFile(io.BytesIO(export)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def find_marker_locations(marker):
    """Return the storage locations that contain `marker`: table names, "uploads" and "redis"."""
    with connection.cursor() as cursor:
        sql = 'SELECT FROM "{}" AS record WHERE record::text ILIKE %s LIMIT 1'
        tables = connection.introspection.table_names()
        locations = {table for table in tables if cursor.execute(sql.format(table), [f"%{marker}%"]).rowcount}
    files = [path for path in Path(settings.MEDIA_ROOT).rglob("*") if path.is_file()]
    locations |= {"uploads" for path in files if marker.encode() in path.read_bytes() + path.name.encode()}
    with app.connection_for_read() as broker:
        redis = broker.default_channel.client
        for key in redis.scan_iter():
            bodies = (
                [base64.b64decode(json.loads(message)["body"]) + message for message in redis.lrange(key, 0, -1)]
                if redis.type(key) == b"list"
                else [redis.dump(key)]
            )
            locations |= {"redis" for body in bodies if marker.encode() in key + body}
    return locations
