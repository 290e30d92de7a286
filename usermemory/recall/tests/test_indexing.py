import logging
import threading
from datetime import UTC, datetime

from django.core.management import call_command
from django.db import connection, transaction

from conversations.actions.messages import edit_message
from memoryproject.accounts.models import lock_account
from memoryproject.search import embedder
from usermemory.facts.models import Fact
from usermemory.recall.actions import add_document
from usermemory.recall.index.maintenance import maintain_indexes
from usermemory.recall.index.worker import MAX_BATCH_TEXTS, MAX_BATCH_VECTORS, VECTOR_CHUNK_SIZE
from usermemory.recall.models import IndexJob, Passage, SearchIndex, Vector
from usermemory.service import MemoryService

from .embedders import write_bert
from .support import build_draft


def run_next_task(worker, queue):
    """Run the oldest task, as a single-process worker does."""
    queue += worker.drain_queues(["index"])
    worker.run_task(queue.pop(0))


def test_terms_are_indexed_before_vectors(account, worker):
    account.add_chat("My cat is called Biscuit", "A fine name")
    assert account.get_stats() == {"messages": 2, "pending": 2}

    run_next_task(worker, [])
    assert account.search_texts("biscuit")[0] == "My cat is called Biscuit"
    assert account.search_texts("pet") == []
    assert account.get_stats() == {"messages": 2, "pending": 2}

    worker.run()
    assert account.search_texts("pet")[0] == "My cat is called Biscuit"
    assert account.get_stats() == {"messages": 2, "pending": 0}


def test_only_rememberable_text_is_indexed(account):
    account.add_indexed_chat(
        build_draft("tea one", "system"),
        build_draft("tea two", hidden=True),
        build_draft("tea three", forgotten=True),
        "tea",
        "",
    )
    account.add_indexed_chat("tea with memory off", remembers=False)

    assert account.search_texts("tea", role="assistant") == ["tea"]
    assert account.search_texts("tea") == ["tea"]
    assert account.get_stats() == {"messages": 2, "pending": 0}


def test_lexical_search_works_until_embedder_is_available(account, worker, settings, tmp_path):
    cache, settings.CACHE_DIR = settings.CACHE_DIR, tmp_path
    account.add_indexed_chat("My cat is called Biscuit")
    account.add_indexed_chat("The car needs brake pads")
    assert account.search_texts("cats") == ["My cat is called Biscuit"]
    assert "Biscuit" in account.recall_text("What is my cat called?")
    assert account.get_stats()["pending"] == 2

    settings.CACHE_DIR = cache
    worker.poll_and_run()

    assert account.search_texts("pet")[0] == "My cat is called Biscuit"
    assert account.get_stats()["pending"] == 0


def test_no_vector_jobs_without_configured_embedder(account, settings):
    settings.RECALL_EMBEDDER = ""
    account.add_indexed_chat("My cat is called Biscuit")

    assert account.get_stats() == {"messages": 1, "pending": 0}
    assert account.search_texts("cat") == ["My cat is called Biscuit"]


def test_upgrade_searches_by_words_during_download_and_then_reindexes(account, worker, settings, tmp_path):
    new_name, new_directory = settings.RECALL_EMBEDDER, embedder.get_model_directory()
    settings.RECALL_EMBEDDER, settings.CACHE_DIR = str(tmp_path), tmp_path / "cache"
    write_bert(tmp_path)
    call_command("fetch_embedder")
    memory, old_key = MemoryService(account.user), embedder.get_embedder_key()
    memory.save_fact(content="The user has a cat.")
    add_document(account.user, "Notes.txt", ["The cat is due at the vet."])
    account.add_indexed_chat("My cat is called Biscuit")

    def get_stored_keys():
        return [key for model in (Vector, Fact) for key in model.objects.values_list("embedder", flat=True)]

    settings.RECALL_EMBEDDER = new_name
    account.add_indexed_chat("The car needs brake pads")
    worker.poll_and_run()
    assert get_stored_keys() == [old_key] * 3
    assert account.search_texts("cats") == ["My cat is called Biscuit"]
    assert account.search_texts("brakes") == ["The car needs brake pads"]

    embedder.get_model_directory().symlink_to(new_directory)
    assert account.search_texts("cats") == ["My cat is called Biscuit"]
    assert account.search_texts("Katze") == []

    worker.poll_and_run()
    assert get_stored_keys() == [embedder.get_embedder_key()] * 4
    assert account.search_texts("Katze")[0] == "My cat is called Biscuit"
    assert account.get_stats()["pending"] == 0


def test_reindexing_starts_with_newest_passages(account, worker):
    for year in (2020, 2026, 2023):
        account.add_indexed_chat(f"It is {year}", created_at=datetime(year, 1, 1, tzinfo=UTC))
    SearchIndex.objects.update(embedder=1)

    maintain_indexes()

    assert [job.passage.created_at.year for job in IndexJob.objects.order_by("pk")] == [2026, 2023, 2020]


def test_poll_reenqueues_lost_tasks(account, worker):
    account.add_chat("My cat is called Biscuit")
    worker.drain_queues()

    worker.poll_and_run()

    assert account.get_stats() == {"messages": 1, "pending": 0}


def test_messages_stored_while_memory_was_disabled_are_indexed_later(account, worker, settings):
    settings.MEMORY_ENABLED = False
    account.add_indexed_chat("My cat is called Biscuit")
    worker.poll_and_run()
    assert account.get_stats()["messages"] == 0

    settings.MEMORY_ENABLED = True
    worker.poll_and_run()

    assert account.search_texts("cat") == ["My cat is called Biscuit"]


def test_live_message_is_indexed_before_history(account, worker):
    [live] = account.add_indexed_chat("Old words")
    account.add_chat(*(f"History {number}" for number in range(MAX_BATCH_TEXTS + 1)))
    edit_message(live, "My cat is called Biscuit")

    queue = []
    run_next_task(worker, queue)
    run_next_task(worker, queue)

    assert Passage.objects.count() == 1
    assert account.search_texts("pet") == ["My cat is called Biscuit"]


def test_import_does_not_starve_other_accounts(account, other, worker):
    for _ in range(10):
        account.add_chat(*(f"History {number}" for number in range(MAX_BATCH_VECTORS)))
    other.add_chat("My cat is called Biscuit")

    queue = []
    for _ in range(4):
        run_next_task(worker, queue)

    assert other.get_stats()["pending"] == 0
    assert account.get_stats()["pending"] == 9 * MAX_BATCH_VECTORS


def test_huge_message_does_not_hold_up_other_accounts(account, other, worker):
    account.add_chat("The quarterly report goes on for many pages. " * 4_000)
    other.add_chat("My cat is called Biscuit")

    queue = []
    for _ in range(4):
        run_next_task(worker, queue)

    assert other.get_stats()["pending"] == 0
    assert Passage.objects.for_user(account.user).count() > MAX_BATCH_VECTORS
    assert Vector.objects.for_user(account.user).count() == VECTOR_CHUNK_SIZE


def test_worker_skips_locked_account(account, other, worker, settings):
    settings.ACCOUNT_LOCK_TIMEOUT_SECONDS = 60  # Longer than the lock is held.
    account.add_chat("Apples")
    other.add_chat("Pears")
    locked, done = threading.Event(), threading.Event()

    def hold_lock():
        with transaction.atomic():
            lock_account(account.user.pk)
            locked.set()
            done.wait(30)
        connection.close()

    holder = threading.Thread(target=hold_lock)
    holder.start()
    locked.wait(30)
    for job in worker.drain_queues(["index"]):
        worker.run_task(job)
    assert (account.search_texts("apples"), other.search_texts("pears")) == ([], ["Pears"])
    done.set()
    holder.join()

    worker.run()
    assert account.search_texts("apples") == ["Apples"]


def test_failing_job_stops_after_max_attempts(account, caplog):
    with connection.cursor() as cursor, caplog.at_level(logging.CRITICAL):
        cursor.execute("ALTER TABLE recall_passage ADD CONSTRAINT poison CHECK (position <> 1)")
        try:
            account.add_indexed_chat("First", "Second", "Third")
        finally:
            cursor.execute("ALTER TABLE recall_passage DROP CONSTRAINT poison")

    assert sorted(account.search_texts("first second third")) == ["First", "Third"]
    assert IndexJob.objects.get().attempts == IndexJob.MAX_ATTEMPTS


def test_long_texts_are_split_across_batches(account, worker, settings):
    settings.RECALL_EMBEDDER = ""
    account.add_chat(*[f"{'Many words here. ' * 11_000} Finale{number}" for number in range(4)])

    run_next_task(worker, [])
    assert account.get_stats() == {"messages": 4, "pending": 2}

    worker.run()
    assert account.search_texts("finale3")[0].endswith("Finale3")
    assert SearchIndex.objects.get().size == Passage.objects.count()
