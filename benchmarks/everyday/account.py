"""Prepares the benchmark's account on the running server, and asks it the questions."""

import json
from datetime import date
from pathlib import Path
from threading import Lock
from uuid import uuid4

from django.conf import settings

from conversations.models import Conversation
from memoryproject.accounts.models import User
from memoryproject.core.database import call_and_release_connection
from memoryproject.llm.models import ListedModel
from tests.support.client import AccountClient
from usermemory.controls.actions import pause_learning

from .dataset import Question, load_chats
from .learning import learn_chats
from .scoring import Result, list_missing

USERNAME = "everyday"
# Chats of one fork family cannot see each other, so concurrent questions do not become each other's latest chat.
QUESTION_FAMILY = uuid4()
QUESTION_TITLE = "New chat"
# The server answers 429 if many writes of one account wait for its lock.
_write_lock = Lock()


def set_context_size(context_tokens: int) -> None:
    if settings.OPENAI_MODEL:
        defaults = {"context_tokens": context_tokens}
        ListedModel.objects.update_or_create(connection=None, name=settings.OPENAI_MODEL, defaults=defaults)


def prepare_account(client: AccountClient, state_path: Path, today: date, learn: str, concurrency: int) -> None:
    """Store the history and learn from it, except for the steps that `state_path` records as done."""
    owner = User.objects.get(username=USERNAME)
    state = (
        json.loads(state_path.read_text()) if state_path.exists() else {"day": str(today), "chats": [], "learned": []}
    )
    if state["day"] != str(today):
        raise SystemExit(f"The history in {state_path.parent} is dated from {state['day']}. Use a new --data-dir.")
    chats = load_chats(today)
    if not state["chats"]:
        state["chats"] = [
            client.call("POST", "/api/conversations", json=chat.build_request_body())["id"] for chat in chats
        ]
        state_path.write_text(json.dumps(state))
    # An interrupted run leaves chats behind.
    for pk in Conversation.objects.for_user(owner).exclude(pk__in=state["chats"]).values_list("pk", flat=True):
        client.call("DELETE", f"/api/conversations/{pk}")
    chat_ids = [
        pk
        for pk, chat in zip(state["chats"], chats, strict=True)
        if pk not in state["learned"] and (learn == "all" or (learn == "personal" and not chat.is_filler))
    ]
    if chat_ids:
        learn_chats(owner, chat_ids, concurrency)
        state_path.write_text(json.dumps(state | {"learned": state["learned"] + chat_ids}))
    # Nothing is learned from the questions.
    pause_learning(owner, True)
    client.wait_until_indexed(timeout=1_800)


def check_evidence(client: AccountClient, question: Question) -> bool:
    """Return whether the first prompt for `question` has each required item. This calls no model."""
    url = _create_chat(client, [{"role": "user", "content": question.text}])
    sections = client.call("GET", f"{url}/prompt")["sections"]
    client.call("DELETE", url)
    return not list_missing(question, "\n".join(section["text"] for section in sections).replace(question.text, ""))


def ask_question(client: AccountClient, question: Question, has_evidence: bool) -> Result:
    with _write_lock:
        url = _create_chat(client, [])
        # A stream starts before the model is called, and holds no server thread while it is working.
        body = {"content": question.text, "stream": True}
        response = client.send(client.build_request("POST", f"{url}/messages", json=body, timeout=None), stream=True)
    response.read()
    with _write_lock:
        messages = client.call("GET", f"{url}/messages")["results"]
        client.call("DELETE", url)
    if not response.is_success or messages[-1]["role"] != "assistant":
        return Result(question, has_evidence, error=f"HTTP {response.status_code}: {response.text[:200]}")
    reply = messages[-1]
    return Result(question, has_evidence, reply["content"], reply["error"] or "", len(reply["tool_calls"]))


def _create_chat(client: AccountClient, messages: list[dict[str, str]]) -> str:
    """Create a chat of QUESTION_FAMILY and return its URL. It has a title, so no model call writes one."""
    pk = client.call("POST", "/api/conversations", json={"title": QUESTION_TITLE, "messages": messages})["id"]
    call_and_release_connection(Conversation.objects.filter(pk=pk).update, family=QUESTION_FAMILY)
    return f"/api/conversations/{pk}"
