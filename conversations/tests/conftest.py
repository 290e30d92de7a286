import pytest

from characters.models import Character

from . import fake_source


@pytest.fixture(autouse=True)
def memory_source(settings):
    settings.MEMORY_SOURCES = [f"{fake_source.__name__}.primary", f"{fake_source.__name__}.secondary"]
    yield fake_source.primary
    for source in [fake_source.primary, fake_source.secondary]:
        source.unblocked.set()
        source.reset()


@pytest.fixture
def second_source():
    return fake_source.secondary


@pytest.fixture
def create_character(user):
    """Return a function that creates a character and returns its id."""
    return lambda name, **fields: Character.objects.create(owner=user, name=name, **fields).pk
