"""The routes for app developers: `user_id`, history without a reply, and a block of context."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations.models import Conversation
from conversations.projects.models import Project
from memoryproject.core.database import call_and_release_connection
from usermemory.learning.models import Job
from usermemory.tools.tests.support import call_tool

from .support.account import find_marker_locations
from .support.chat import Chat, assert_ok, build_history
from .support.learning import build_fact, list_fact_contents, queue_facts
from .support.projects import create_project, get_context, search_texts, upload_document
from .support.users import create_api_client

PARROT, CAT = "My pet is a parrot called Zanzibar.", "My pet is a cat called Marmalade."


@pytest.fixture(autouse=True)
def _search_by_words(settings):
    settings.RECALL_EMBEDDER = ""


@pytest.fixture
def chats(api, new_chat, worker):
    """A chat and a fact for each of two end users whose ids differ only in case and spaces."""
    chats = {}
    for user_id, text in [("ana", PARROT), (" Ana", CAT)]:
        chats[user_id] = new_chat(user_id=user_id, messages=build_history(text))
        assert_ok(api.post("/api/memory/facts", {"content": text, "user_id": user_id}))
    worker.run()
    return chats


def test_user_id_scopes_every_list_and_search(api, pages, chats):
    upload_document(api, PARROT, user_id="ana")
    urls = ["conversations", "documents", "memory/facts", "memory/facts/search", "memory/search"]
    read = lambda **scope: [assert_ok(api.get(f"/api/{url}", {"q": "pet", **scope})) for url in urls]  # noqa: E731
    count_rows = lambda **scope: [len(body.get("data", body.get("results"))) for body in read(**scope)]  # noqa: E731

    assert count_rows(user_id="ana") == [1, 1, 1, 1, 1] and "Marmalade" not in str(read(user_id="ana"))
    assert count_rows() == count_rows(user_id="nobody") == [0, 0, 0, 0, 0]
    assert Project.objects.count() == 2
    assert "Zanzibar" not in pages.get("/chats").text
    assert list_fact_contents(api, conversation=chats["ana"].id, user_id=" Ana") == []


def test_request_for_one_end_user_cannot_reach_another_by_id(api, chats):
    chat, message = chats["ana"], chats["ana"].initial_messages[0]
    [fact] = assert_ok(api.get("/api/memory/facts", {"user_id": "ana"}))["data"]
    urls = [chat.url, f"{chat.url}/messages", f"/api/messages/{message['id']}", f"/api/memory/facts/{fact['id']}"]

    for user_id, expected_status in [("ana", 200), (" Ana", 404), ("nobody", 404)]:
        assert {api.get(url, {"user_id": user_id}).status_code for url in urls} == {expected_status}
    assert chat.post("Hello", user_id=" Ana").status_code == api.delete(f"{chat.url}?user_id=x").status_code == 404
    assert chat.post("Hello", user_id="ana").status_code == 201


def test_bound_token_stays_inside_its_project(api, user, new_chat, worker, chats):
    own_chat = new_chat(messages=build_history("My pet is a goat."))
    project = Project.objects.get(end_user="ana")
    bound, body = create_api_client(user, project=project), {"messages": build_history("Hello")}
    worker.run()

    assert search_texts(bound, "pet") == list_fact_contents(bound) == [PARROT]
    assert "Zanzibar" in (text := get_context(bound, "What is my pet called?")["text"]) and "goat" not in text
    assert (
        Chat(bound).get_details()["project"]
        == Chat.from_id(bound, chats["ana"].id).update(project=None)["project"]
        == project.pk
    )
    assert [row["id"] for row in assert_ok(bound.get("/api/projects"))["results"]] == [project.pk]
    assert bound.post(f"{chats['ana'].url}/history", body).status_code == 201
    responses = [
        *(bound.post(f"{chat.url}/history", body) for chat in [own_chat, chats[" Ana"]]),
        *(bound.post("/api/memory/context", {"query": "pet", "user_id": user_id}) for user_id in [" Ana", "new"]),
        bound.post("/api/conversations", {"user_id": "new"}),
        bound.patch(chats["ana"].url, {"user_id": " Ana"}),
    ]
    assert {response.status_code for response in responses} == {404} and Project.objects.count() == 2
    assert bound.get("/api/memory").status_code == 403
    assert_ok(api.delete(f"/api/projects/{project.pk}"))
    assert bound.get("/api/projects").status_code == 401


def test_token_of_a_shared_project_changes_only_that_project(api, user):
    bound = create_api_client(user, project=Project.objects.create(owner=user, name="Garden"))
    facts = [assert_ok(client.post("/api/memory/facts", {"content": PARROT}))["data"] for client in (api, bound)]
    urls = [f"/api/memory/facts/{fact['id']}" for fact in facts]

    assert [bound.get(url).status_code for url in urls] == [200, 200]
    assert [bound.delete(url).status_code for url in urls] == [404, 200]


def test_proposal_to_forget_is_listed_and_confirmed_for_its_end_user(api, new_chat, model, chats):
    call_tool(new_chat(user_id="ana"), model, "forget_memory", query="parrot Zanzibar")

    [proposal] = assert_ok(api.get("/api/memory/proposals?user_id=ana"))["data"]

    assert assert_ok(api.get("/api/memory/proposals"))["data"] == []
    url = f"/api/memory/proposals/{proposal['id']}/confirm"
    assert [api.post(url, {"user_id": user_id}).status_code for user_id in [" Ana", "ana"]] == [404, 200]
    assert list_fact_contents(api, user_id="ana") == []


def test_clear_and_stats_apply_to_one_end_user(api, new_chat, worker, chats):
    new_chat(user_id="ana", messages=build_history("Not indexed yet."))
    get_stats = lambda **scope: assert_ok(api.get("/api/memory/stats", scope))["data"]  # noqa: E731
    assert get_stats(user_id="ana") == {"messages": 2, "pending": 1}
    assert (get_stats(user_id=" Ana"), get_stats()) == ({"messages": 1, "pending": 0}, {"messages": 0, "pending": 1})

    for url in ["/api/memory/clear", "/api/memory/everything", "/api/memory/clear?user_id=nobody"]:
        assert_ok(api.delete(url))
    assert search_texts(api, "pet", user_id="ana") == list_fact_contents(api, user_id="ana") == [PARROT]
    assert_ok(api.delete("/api/memory/clear", {"user_id": "ana"}))

    assert search_texts(api, "pet", user_id="ana") == [] and search_texts(api, "pet", user_id=" Ana") == [CAT]


def test_invalid_or_unsupported_user_id_is_rejected(api):
    project = assert_ok(api.post("/api/projects", {"name": "Ana", "user_id": "ana"}))["id"]
    responses = [
        (api.post("/api/conversations", {"user_id": ""}), "invalid_user_id"),
        (api.get("/api/memory/search?q=pet&user_id="), "invalid_user_id"),
        (api.post("/api/conversations", {"user_id": "x" * 601}), "invalid_user_id"),
        (api.post("/api/conversations", {"user_id": ["bo"]}), "validation_failed"),
        (api.post("/api/conversations", {"user_id": "bo", "messages": [{}]}), "validation_failed"),
        (api.post("/api/conversations", {"user_id": "bo", "project": project}), "ambiguous_project"),
        (api.post("/api/conversations?user_id=ana", {"user_id": "bo"}), "ambiguous_project"),
        (api.post("/api/projects", {"name": "Again", "user_id": "ana"}), "duplicate_user_id"),
        (api.patch(f"/api/projects/{project}", {"memory": "shared"}), "end_user_is_isolated"),
        (api.delete("/api/memory?user_id=ana"), "project_not_supported"),
        (api.delete("/api/memory/everything", {"user_id": "ana"}), "project_not_supported"),
        (api.get("/api/account/export?user_id=ana"), "project_not_supported"),
    ]

    assert [response.json()["code"] for response, _ in responses] == [code for _, code in responses]
    assert Project.objects.count() == 1
    longest_id = "".join(chr(0x20000 + index * 67) for index in range(600))
    assert Chat(api, user_id=longest_id).get_details()["project"] != Chat(api, user_id=7).get_details()["project"]


def test_deleting_the_project_erases_the_end_user(api, new_chat, worker, chats):
    new_chat(user_id="zanzibar@example.com").send("Remember that Zanzibar bites.")
    worker.run()
    assert find_marker_locations("zanzibar")

    for user_id in ["ana", "zanzibar@example.com"]:
        [project] = assert_ok(api.get("/api/projects", {"user_id": user_id}))["results"]
        assert_ok(api.delete(f"/api/projects/{project['id']}"))

    assert search_texts(api, "bites", user_id="zanzibar@example.com") == []
    assert find_marker_locations("zanzibar") == set()
    assert search_texts(api, "pet", user_id=" Ana") == [CAT]


@pytest.mark.django_db(transaction=True)
def test_concurrent_first_uses_make_one_project(user):
    clients = [create_api_client(user) for _ in range(3)]

    with ThreadPoolExecutor(3) as executor:
        chats = list(executor.map(lambda api: call_and_release_connection(Chat, api, user_id="ana"), clients))

    assert {chat.get_details()["project"] for chat in chats} == {Project.objects.get().pk}


def test_history_is_appended_once_without_a_reply_and_learned_on_request(api, new_chat, model, worker):
    chat, other = new_chat(user_id="ana"), new_chat(user_id="bo")
    assert_ok(api.post(f"{chat.url}/history", {"messages": build_history(CAT, "Noted.")}))
    worker.run()
    assert list_fact_contents(api, user_id="ana") == [] and CAT in search_texts(api, "cat", user_id="ana")
    body = {"messages": build_history(PARROT, "Nice."), "learn": True}

    first, repeat = (api.post(f"{chat.url}/history", body, HTTP_IDEMPOTENCY_KEY="k") for _ in range(2))
    assert_ok(api.post(f"{other.url}/history", body))

    assert (first.status_code, repeat.status_code, repeat.json()) == (201, 200, first.json())
    assert chat.list_texts() == [CAT, "Noted.", PARROT, "Nice."]
    assert len(Job.objects.filter(kind=Job.Kind.FACTS).list_queue_keys()) == 2
    for _ in range(2):
        queue_facts(model, build_fact(PARROT))
    worker.run()
    assert list_fact_contents(api, user_id="ana") == [PARROT]
    assert api.post(f"{chat.url}/history", {"messages": []}).status_code == 400


def test_context_is_redacted_cited_and_within_max_tokens(api, user, new_chat, worker):
    project, pirate = create_project(api, instructions="Be brief."), user.characters.create(name="Pirate")
    new_chat(project=project, messages=build_history(f"{PARROT} The password is Hunter2-xyz9."))
    for number in range(20):
        assert_ok(
            api.post(
                "/api/memory/facts", {"content": f"Trick {number} of my parrot.", "project": project, "pinned": True}
            )
        )
    worker.run()
    question = "What is my parrot called?"

    context, short_context = (get_context(api, question, project=project, max_tokens=limit) for limit in [None, 150])

    assert context["text"].startswith("Be brief.") and "Zanzibar" in context["text"] and "Hunter2" not in str(context)
    assert {"recall", "facts"} <= {source["source"] for source in context["sources"]}
    assert 0 < len(short_context["sources"]) < len(context["sources"]) and short_context["token_count"] <= 150
    assert "parrot" not in get_context(api, question, project=project, character=pirate.pk)["text"]
    assert Conversation.objects.count() == 1
