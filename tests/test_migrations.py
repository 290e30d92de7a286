"""Data migrations."""

from django.core.management import call_command
from django.db import connection, transaction

from conversations.models import Version
from memoryproject.search.text.terms import hash_term
from tests.support.chat import Chat, assert_ok, build_history
from tests.support.users import create_api_client
from usermemory.facts.models import Fact


def test_migrations_backfill_version_owner_and_preserve_fact_terms(user, stranger):
    for owner in (user, stranger):
        Chat(create_api_client(owner), messages=build_history(f"Said by {owner.username}"))
        assert_ok(create_api_client(owner).post("/api/memory/facts", {"content": "the kayak"}))
    facts = [*Fact.objects.order_by("pk").values("terms", "signs")]

    with transaction.atomic(), connection.cursor() as cursor:
        call_command("migrate", "conversations", "0004", verbosity=0)
        call_command("migrate", "facts", "0002", verbosity=0)
        assert cursor.execute("SELECT DISTINCT terms FROM facts_fact").fetchall() == [([hash_term(0, "kayak")],)]
        call_command("migrate", verbosity=0)

    assert [*Fact.objects.order_by("pk").values("terms", "signs")] == facts
    assert facts[0]["terms"] != facts[1]["terms"]
    assert dict(Version.objects.values_list("content", "owner")) == {
        f"Said by {owner.username}": owner.pk for owner in (user, stranger)
    }
