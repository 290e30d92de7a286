from django.utils import timezone

from conversations.actions.chats import create_conversation
from conversations.actions.history import MessageDraft
from conversations.memory import RetrievalContext
from conversations.models import Version
from tests.support.users import create_api_client
from usermemory.recall.models import IndexJob, Passage, Vector, VisibilityGroup
from usermemory.recall.source import past_messages


def build_draft(text, role="user", name="", created_at=None, **fields):
    return MessageDraft(role, [Version(content=text, name=name)], created_at=created_at or timezone.now(), **fields)


def count_index_rows():
    return sum(model.objects.count() for model in [VisibilityGroup, Passage, Vector, IndexJob])


class RecallAccount:
    def __init__(self, user, worker):
        self.user, self.worker, self.api = user, worker, create_api_client(user)

    def add_chat(self, *items, created_at=None, **fields):
        """Create an unindexed chat from drafts or strings. Strings alternate between user and assistant."""
        drafts = [
            item
            if isinstance(item, MessageDraft)
            else build_draft(item, ["user", "assistant"][index % 2], created_at=created_at)
            for index, item in enumerate(items)
        ]
        return create_conversation(self.user, drafts=drafts, **fields)[1]

    def add_indexed_chat(self, *items, **fields):
        messages = self.add_chat(*items, **fields)
        self.worker.run(["index"])
        return messages

    def search_hits(self, text, **filters):
        response = self.api.get("/api/memory/search", {"q": text, **filters})
        assert response.status_code == 200, response.content
        return response.json()["data"]

    def search_texts(self, text, **filters):
        return [hit["text"] for hit in self.search_hits(text, **filters)]

    def get_stats(self):
        return self.api.get("/api/memory/stats").json()["data"]

    def build_turn(
        self,
        *recent_texts,
        speaker=None,
        chat=None,
        window_start=0,
        position=10_000,
        max_results=None,
        is_plain_text=False,
    ):
        chat = chat or create_conversation(self.user, [speaker] if speaker else [])[0]
        visible_messages = chat.filter_history_for(speaker, position).filter(position__gte=window_start)
        window = [*visible_messages.values_list("current__content", flat=True)]
        return RetrievalContext(
            self.user,
            chat,
            speaker,
            recent_texts,
            window_start,
            position,
            max_results,
            is_plain_text=is_plain_text,
            window_texts=window,
        )

    def recall_memories(self, *recent_texts, source=past_messages, **fields):
        return source.find_memories(self.build_turn(*recent_texts, **fields), source.max_tokens)

    def recall_section(self, *recent_texts, token_budget=past_messages.max_tokens, **fields):
        turn = self.build_turn(*recent_texts, **fields)
        memories = past_messages.find_memories(turn, token_budget)
        return past_messages.render_section(turn, memories) if memories else ""

    def recall_text(self, *recent_texts, **fields):
        """Return the text of the memories, without their section's headings."""
        return "\n".join(memory.text for memory in self.recall_memories(*recent_texts, **fields))
