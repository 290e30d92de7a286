"""Projects: their instructions, moves between partitions, deletion, export and pages."""

import pytest

from conversations.imports.tests.samples import Importer
from conversations.models import Conversation
from usermemory.diary.models import Entry
from usermemory.learning.tests.fixtures import _embedder, character, learn  # noqa: F401
from usermemory.recall.models import Passage, SearchIndex, Vector
from usermemory.tools.tests.support import call_tools

from .support.account import download_export, find_marker_locations
from .support.chat import Chat, assert_ok, build_history, parse_events, run_paused_in_thread
from .support.learning import (
    build_fact,
    build_profile_change,
    get_last_prompt,
    get_profile,
    list_fact_contents,
    queue_facts,
    queue_pair_relation,
    queue_profile_changes,
)
from .support.projects import create_project, get_context, search_texts, upload_document
from .support.users import create_api_client

PARROT = "My parrot is called Zanzibar."


def list_withdrawn(chat):
    return [message["content"] for message in chat.list_messages() if message["withdrawn"]]


def test_instructions_precede_a_cache_breakpoint_and_follow_forks(api, new_chat, model, settings):
    project = create_project(api, "shared", instructions="Answer in {{user}} limericks.")
    chat = new_chat(project=project)
    fork = chat.fork(chat.send("Hello"))

    sections = fork.preview_prompt()["sections"]

    assert "Answer in {{user}} limericks." in get_last_prompt(model)
    assert [section["cache"] for section in sections if "limericks" in section["text"]] == [True]
    assert "limericks" not in str(new_chat().preview_prompt())
    settings.MAX_INSTRUCTIONS_CHARACTERS = 5
    assert api.patch(f"/api/projects/{project}", {"instructions": "Too long"}).json()["code"] == "instructions_too_long"


def test_move_keeps_passage_ids_vectors_and_citations_without_a_worker(api, new_chat, worker):
    project = create_project(api, "shared")
    source = new_chat(project=project, messages=build_history(PARROT))
    upload_document(api, "The aviary key is under the teal pot.", project=project)
    worker.run()
    question = new_chat(project=project)
    reply = question.send("What is my parrot called?")
    worker.run()
    memories, vector_ids = question.list_memories(reply), set(Vector.objects.values_list("pk", flat=True))
    assert PARROT in str(memories) and PARROT in search_texts(api, "parrot")

    assert_ok(api.patch(f"/api/projects/{project}", {"memory": "isolated"}))

    assert search_texts(api, "parrot") == [] and PARROT in search_texts(api, "parrot", project=project)
    assert "teal pot" in get_context(api, "Where is the aviary key?", project=project)["text"]
    assert question.list_memories(reply) == memories
    assert set(Vector.objects.filter(search_index__partition=project).values_list("pk", flat=True)) == vector_ids
    source.update(project=None)
    assert search_texts(api, "parrot") == [PARROT]
    assert all(row.size == Passage.objects.filter(search_index=row).count() for row in SearchIndex.objects.all())


def test_large_move_leaves_at_once_and_is_indexed_by_the_worker(api, new_chat, worker, settings):
    settings.MAX_SYNCHRONOUS_MOVE_PASSAGES, project = 1, create_project(api)
    chat = new_chat(messages=build_history(PARROT, "A parrot!", "The parrot is green."))
    worker.run()
    assert len(search_texts(api, "parrot")) == 3

    chat.update(project=project)

    assert search_texts(api, "parrot") == [] and len(search_texts(api, "parrot", project=project)) == 1
    worker.run()
    assert len(search_texts(api, "parrot", project=project)) == 3


@pytest.mark.parametrize("moved_name", ["source", "echo"])
def test_reply_is_withdrawn_while_a_move_separates_it_from_its_source(api, new_chat, model, worker, moved_name):
    project, answer = create_project(api), "Your parrot is called Zanzibar."
    chats = {"source": new_chat(messages=build_history(PARROT)), "echo": new_chat()}
    worker.run()
    model.queue_reply(answer)
    chats["echo"].send("What is my parrot called?")
    worker.run()
    assert answer in search_texts(api, "Zanzibar")

    chats[moved_name].update(project=project)
    chats["echo"].update(memory="chat")

    assert list_withdrawn(chats["echo"]) == [answer]
    assert answer not in search_texts(api, "Zanzibar") + search_texts(api, "Zanzibar", project=project)
    chats[moved_name].update(project=None)
    assert list_withdrawn(chats["echo"]) == []


def test_reply_that_repeats_a_fact_or_document_is_withdrawn_when_its_project_is_isolated(api, new_chat, model, worker):
    project = create_project(api, "shared")
    assert_ok(api.post("/api/memory/facts", {"content": PARROT, "project": project}))
    upload_document(api, "The aviary key is kept in the Marrakesh teapot.", project=project)
    worker.run()
    answers = ["Your parrot is called Zanzibar.", "The aviary key is in the Marrakesh teapot."]
    chats = [new_chat(), new_chat()]
    for chat, question, answer in zip(
        chats, ["What is my parrot called?", "Where is the aviary key?"], answers, strict=True
    ):
        model.queue_reply(answer)
        chat.send(question)

    for memory, expected in [("isolated", answers), ("shared", [])]:
        assert_ok(api.patch(f"/api/projects/{project}", {"memory": memory}))
        assert [text for chat in chats for text in list_withdrawn(chat)] == expected
    assert_ok(api.delete(f"/api/projects/{project}"))
    assert [text for chat in chats for text in list_withdrawn(chat)] == answers


def test_fact_supersedes_another_only_within_a_partition(api, new_chat, model, learn):  # noqa: F811
    project, newer = create_project(api), new_chat()
    learn(new_chat(), "I live in Lisbon.", "The user lives in Lisbon.")
    queue_pair_relation(model, "contradicts")
    # The default reply would repeat the other chat's, and so be withdrawn by the move.
    model.queue_reply("Enjoy the fjord.")
    learn(newer, "I live in Oslo now.", "The user lives in Oslo.")
    assert list_fact_contents(api) == ["The user lives in Oslo."]

    newer.update(project=project)

    assert list_fact_contents(api) == ["The user lives in Lisbon."]
    assert list_fact_contents(api, project=project) == ["The user lives in Oslo."]
    newer.update(project=None)
    assert list_fact_contents(api) == ["The user lives in Oslo."]


def test_fact_saved_from_a_recalled_message_goes_when_a_move_separates_them(api, new_chat, model, worker):
    source = new_chat(messages=build_history(PARROT))
    worker.run()
    call = ("save_memory", {"content": "The user's parrot is called Zanzibar."})
    call_tools(new_chat(), model, call, question="Please note down what my parrot is called.")
    assert len(list_fact_contents(api)) == 1

    source.update(project=create_project(api))

    assert list_fact_contents(api) == []


def test_profile_loses_and_regains_what_a_moved_chat_fed_it(api, chat, model, worker, settings):
    settings.PROFILE_EVERY_MESSAGES = settings.PROFILE_MIN_MESSAGES = 1
    project, change = create_project(api), build_profile_change("I love falconry", "interest", "falconry")
    queue_profile_changes(model, change)
    chat.send("I love falconry.")
    worker.run()
    assert "falconry" in str(get_profile(api))

    chat.update(project=project)
    worker.run()

    assert "falconry" not in str([get_profile(api), api.get("/api/memory/history").json()])
    queue_profile_changes(model, change)
    chat.update(project=None)
    worker.run()
    assert "falconry" in str(get_profile(api))


def test_forks_move_together_across_a_partition_boundary(api, new_chat):
    chat = new_chat(messages=build_history(PARROT))
    fork, shared, isolated = chat.fork(chat.initial_messages[0]), create_project(api, "shared"), create_project(api)

    chat.update(project=shared)
    assert fork.get_details()["project"] is None
    chat.update(project=isolated)
    assert fork.get_details()["project"] == isolated


def test_deleting_a_project_counts_and_erases_its_rows(api, pages, new_chat, model, worker, character, learn):  # noqa: F811
    project, keeper = create_project(api, name="Zanzibar", instructions="Zanzibar"), character("Keeper")
    chat = new_chat(project=project, characters=[keeper])
    learn(chat, PARROT, "The user's parrot is called Zanzibar.")
    chat.send("Remember that Zanzibar bites.")
    model.queue_reply("Dear diary, I met Zanzibar today, and it went well.")
    assert_ok(api.post(f"/api/characters/{keeper}/memories", {"conversation": chat.id}))
    upload_document(api, "Zanzibar eats millet.", project=project)
    survivor = new_chat(messages=build_history("I keep bees."))
    worker.run()
    assert Entry.objects.get().partition_id == project and len(find_marker_locations("Zanzibar")) >= 5
    page = pages.get(f"/projects/{project}/delete").text
    assert all(line in page for line in ["Chats: 1", "Messages: 4", "Facts: 2", "Documents: 1", "Diary entries: 1"])

    assert pages.post(f"/projects/{project}/delete").status_code == 302

    assert find_marker_locations("Zanzibar") == set()
    assert not SearchIndex.objects.filter(partition__isnull=False).exists()
    assert search_texts(api, "bees") == survivor.list_texts()


def test_export_restores_projects_with_their_partitions(api, new_chat, worker, stranger):
    project, other_api = create_project(api, instructions="Be brief."), create_api_client(stranger)
    new_chat(project=project, messages=build_history(PARROT))
    upload_document(api, "The parrot eats millet.", project=project)
    for user_id in ["ana", "bo"]:
        new_chat(user_id=user_id, messages=build_history(f"The parrot of {user_id} talks."))
        assert_ok(api.post("/api/memory/facts", {"content": f"{user_id} has a parrot.", "user_id": user_id}))
    Chat(other_api, user_id="bo", messages=build_history("Another parrot."))

    Importer(other_api, worker)(download_export(api), "export.zip")
    worker.run()

    projects = assert_ok(other_api.get("/api/projects"))["results"]
    assert [(row["name"], row["user_id"]) for row in projects] == [
        ("bo", None),
        ("ana", "ana"),
        ("Garden", None),
        ("bo", "bo"),
    ]
    assert search_texts(other_api, "parrot") == list_fact_contents(other_api) == []
    assert search_texts(other_api, "parrot", user_id="ana") == ["The parrot of ana talks."]
    assert search_texts(other_api, "parrot", user_id="bo") == ["Another parrot."]
    assert list_fact_contents(other_api, user_id="ana") == ["ana has a parrot."]
    assert "millet" in get_context(other_api, "What does the parrot eat?", project=projects[2]["id"])["text"]
    assert len(assert_ok(other_api.get("/api/conversations"))["results"]) == 2


def test_pages_create_a_project_start_a_chat_in_it_and_move_the_chat(pages, model):
    url = pages.post("/projects/new", {"name": "Garden", "memory": "isolated"})["Location"]
    project = int(url.rpartition("/")[2])
    assert f'name="project" value="{project}"' in pages.get(f"/?project={project}").text

    parse_events(pages.post("/chats/send", {"content": "Roses", "project": project, "remembers": "on"}))

    chat = Conversation.objects.get(partition=project)
    assert chat.get_absolute_url() in pages.get(url).text and url in pages.get("/chats").text
    for fields, expected_id in [({}, project), ({"project": ""}, None)]:
        pages.post(f"/chats/{chat.pk}/settings", {"memory": "on", "note_depth": 4, **fields})
        assert Conversation.objects.get().partition_id == expected_id


@pytest.mark.django_db(transaction=True)
def test_move_discards_the_result_of_a_running_job_and_waits_for_a_reply(api, chat, model, worker):
    project = create_project(api)
    with run_paused_in_thread(model.pause_response(), chat.send, PARROT):
        assert api.patch(chat.url, {"project": project}).json()["code"] == "reply_in_progress"
    for _ in range(2):
        queue_facts(model, build_fact(PARROT))

    with run_paused_in_thread(model.pause_response(schema_name="Facts"), worker.run):
        chat.update(project=project)
    worker.run()

    assert list_fact_contents(api) == [] and list_fact_contents(api, project=project) == [PARROT]
