"""Request handling in the ASGI application, independent of any view."""

import asyncio
import json

import pytest
from asgiref.sync import async_to_sync

from memoryproject.accounts.actions import issue_token
from memoryproject.asgi import application

MEGABYTE_CHUNK = b" " * 1_000_000


def send_request(path, chunks=(), method="POST", **headers):
    """Return the status, the JSON response and the number of body chunks that the application read."""
    pending_chunks, sent_events = list(chunks) or [b""], []

    async def receive():
        if not pending_chunks:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": pending_chunks.pop(0), "more_body": bool(pending_chunks)}

    async def send(event):
        sent_events.append(event)

    all_headers = {"host": "localhost", "content_type": "application/json", **headers}
    encoded_headers = [(name.replace("_", "-").encode(), str(value).encode()) for name, value in all_headers.items()]
    async_to_sync(application)(
        {"type": "http", "method": method, "path": path, "headers": encoded_headers}, receive, send
    )
    body = b"".join(event.get("body", b"") for event in sent_events)
    return sent_events[0]["status"], json.loads(body), len(chunks) - len(pending_chunks)


@pytest.fixture
def bearer_header(user):
    return f"Bearer {issue_token(user, 'Tests')[1]}"


@pytest.mark.parametrize(
    "headers", [{}, {"authorization": "Bearer guess"}, {"cookie": "memoryproject_session=guessguess"}]
)
def test_anonymous_body_is_limited_to_one_megabyte(db, headers):
    status, response, read_chunk_count = send_request("/api/conversations", [MEGABYTE_CHUNK] * 100, **headers)

    assert (status, response["code"], read_chunk_count) == (413, "request_too_large", 2)
    assert "1 MB" in response["error"]


def test_content_length_over_limit_is_rejected_immediately(bearer_header):
    status, response, read_chunk_count = send_request(
        "/api/conversations", [MEGABYTE_CHUNK] * 60, authorization=bearer_header, content_length=60_000_000
    )

    assert (status, response["code"], read_chunk_count) == (413, "request_too_large", 1)
    assert "50 MB" in response["error"]


def test_authenticated_request_may_send_large_body(bearer_header):
    chunks = [*[MEGABYTE_CHUNK] * 5, b'{"title": "Large"}']

    status, response, _ = send_request(
        "/api/conversations", chunks, authorization=bearer_header, content_length=sum(map(len, chunks))
    )

    assert (status, response["title"]) == (201, "Large")


@pytest.mark.parametrize(
    "body, code",
    [
        (b'{"title": ', "invalid_json"),
        (b'{"title": NaN}', "invalid_json"),
        (b"\xff\xff\xff", "invalid_json"),
        (b"[" * 101 + b"]" * 101, "json_too_deep"),
        (b"[" * 100_000, "json_too_deep"),
        (b"[]", "validation_failed"),
    ],
    ids=["cut off", "NaN", "binary", "deep", "very deep", "list"],
)
def test_invalid_body_gets_specific_error_code(bearer_header, body, code):
    status, response, _ = send_request(
        "/api/conversations", [body], authorization=bearer_header, content_length=len(body)
    )

    assert (status, response["success"]) == (400, False)
    assert response["code"] == code


def test_unknown_route_gets_json_error(db):
    status, response, _ = send_request("/api/nothing", method="GET")

    assert (status, response["success"]) == (404, False)


@pytest.mark.parametrize("route", ["conversations", "tokens"])
def test_invalid_cursor_is_rejected(api, route):
    assert api.get(f"/api/{route}?cursor=cD14").json()["code"] == "invalid_cursor"
