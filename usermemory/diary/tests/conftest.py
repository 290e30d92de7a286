import pytest

from characters.actions.characters import create_character
from tests.support.chat import assert_ok, build_history

STORY = build_history(
    "I found a brass key under the lamp.", "Then keep it safe.", "I promise to return by spring.", "I will wait."
)


class DiaryClient:
    def __init__(self, api, character):
        self.api, self.character = api, character
        self.id, self.url = character.pk, f"/api/characters/{character.pk}/memories"

    def post_entry(self, chat=None, **body):
        return self.api.post(self.url, {**({"conversation": chat.id} if chat else {}), **body})

    def write_entry(self, chat=None, **body):
        return assert_ok(self.post_entry(chat, **body))["memory"]

    def list_entries(self):
        return assert_ok(self.api.get(self.url))["memories"]

    def list_texts(self):
        return [entry["content"] for entry in self.list_entries()]

    def patch_entry(self, entry, **body):
        return self.api.patch(f"{self.url}/{entry['id']}", body)


@pytest.fixture(autouse=True)
def _use_only_diary_source(settings):
    settings.MEMORY_SOURCES = ["usermemory.diary.source.diary"]


@pytest.fixture
def keeper(api, user):
    return DiaryClient(api, create_character(user, "Keeper", description="{{char}} tends the light."))


@pytest.fixture
def pilot(api, user):
    return DiaryClient(api, create_character(user, "Pilot", description="Knows the reef."))


@pytest.fixture
def story(new_chat, keeper):
    return new_chat(characters=[keeper.id], messages=STORY)


@pytest.fixture
def next_prompt(new_chat, model):
    """Return a function that returns the prompt of the character's first reply in a new chat."""

    def get_prompt(diary, **fields):
        new_chat(characters=[diary.id], **fields).send("Hello again")
        return model.requests[-1].text

    return get_prompt
