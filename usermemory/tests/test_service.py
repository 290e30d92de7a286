import pytest
from django.http import Http404

from characters.models import Character
from usermemory.recall.actions import add_document
from usermemory.service import MemoryService, SpeakerMemoryService


@pytest.fixture
def pirate(user):
    return Character.objects.create(owner=user, name="Pirate")


def test_speaker_searches_only_what_it_witnessed(account, pirate):
    add_document(account.user, "Cellar.txt", ["The rum is in the cellar"])
    account.add_indexed_chat("Rum in May")
    account.add_indexed_chat("Rum at sea", characters=[pirate])
    owner_memory = MemoryService(account.user)
    pirate_memory = SpeakerMemoryService(account.build_turn(speaker=pirate))
    owner_memory.save_fact(content="Rum gives me headaches")
    pirate_memory.save_fact(content="Rum is my favourite drink")

    assert len(owner_memory.search_messages("rum", 10)) == len(owner_memory.search_facts("rum", 10)) == 2
    assert len(owner_memory.search_documents("rum", 10)) == owner_memory.list_documents().count() == 1
    assert [hit.passage.text for hit in pirate_memory.search_messages("rum", 10, role="user")] == ["Rum at sea"]
    assert [match.fact.content for match in pirate_memory.search_facts("rum", 10)] == ["Rum is my favourite drink"]
    assert len(pirate_memory.search_documents("rum", 10)) == pirate_memory.list_documents().count() == 0


@pytest.mark.parametrize("kind", ["message", "fact", "document", "passage"])
def test_only_visible_memory_can_be_forgotten(account, pirate, stranger, kind):
    document = add_document(account.user, "Cellar.txt", ["The rum is in the cellar"])
    [message] = account.add_indexed_chat("Rum in May")
    fact = MemoryService(account.user).save_fact(content="Rum gives me headaches")
    memory = {"message": message, "fact": fact, "document": document, "passage": document.pages.get().passages.get()}[
        kind
    ]
    assistant_memory = SpeakerMemoryService(account.build_turn())

    for service in [SpeakerMemoryService(account.build_turn(speaker=pirate)), MemoryService(stranger)]:
        with pytest.raises(Http404):
            service.forget_memory(kind, memory.pk)
    assert assistant_memory.read_memory(kind, memory.pk) == memory

    assistant_memory.forget_memory(kind, memory.pk)

    with pytest.raises(Http404):
        assistant_memory.read_memory(kind, memory.pk)
