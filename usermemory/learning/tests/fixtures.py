import pytest
from django.core.management import call_command

from characters.models import Character
from tests.support.learning import build_fact, queue_facts


@pytest.fixture(scope="session", autouse=True)
def _embedder():
    call_command("fetch_embedder")


@pytest.fixture
def character(user):
    return lambda name, **fields: Character.objects.create(owner=user, name=name, **fields).pk


@pytest.fixture
def learn(model, worker):
    """Return a function that sends `text` and extracts `facts`. A string is a fact that quotes all of `text`."""

    def learn(chat, text, *facts):
        queue_facts(model, *(build_fact(text, item) if isinstance(item, str) else item for item in facts))
        turn = chat.send_turn(text)
        worker.run()
        return turn["message"], turn["replies"][0]

    return learn
