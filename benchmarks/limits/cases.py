"""The inputs that test each limit at its default value."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx2

from tests.support.client import AccountClient
from tests.support.server import Server, wait_until

from . import files
from .files import MB

# (name, API resource, file name, file builder, builder arguments, expected error)
UPLOAD_CASES = [
    ("picture of 50 megapixels", "characters", "a.png", files.build_png_card, [7071], ""),
    ("picture, one row more", "characters", "a.png", files.build_png_card, [7072], "50 megapixels"),
    ("archive of 2 GB", "imports", "a.json", files.build_claude_export, [2000 * MB], ""),
    ("archive, 1 MB more", "imports", "a.json", files.build_claude_export, [2001 * MB], "2000 MB"),
    ("archive of 10 GB unpacked", "imports", "a.zip", files.build_archive, [200, 50 * MB - 1], ""),
    ("archive, more unpacked", "imports", "a.zip", files.build_archive, [200, 50 * MB], "10 GB"),
    ("archive of 200,000 members", "imports", "a.zip", files.build_archive, [199_999, 1], ""),
    ("archive, one member more", "imports", "a.zip", files.build_archive, [200_000, 1], "200,000"),
    ("JSON nested 100 deep", "characters", "a.json", files.build_nested_card, [100], ""),
    ("JSON, one deeper", "characters", "a.json", files.build_nested_card, [101], "100 levels"),
    ("dense JSON of 5 million values", "characters", "a.json", files.build_dense_card, ["{},", 2_499_000], ""),
    ("dense JSON of 50 MB", "characters", "a.json", files.build_dense_card, ["{},", 16 * MB], "5,000,000"),
    ("lorebook of 200,000 entries", "lorebooks", "a.json", files.build_dense_lorebook, [200_000], ""),
    ("lorebook, one entry more", "lorebooks", "a.json", files.build_dense_lorebook, [200_001], "200,000"),
]


class InputRejectedError(Exception):
    pass


@dataclass
class Case:
    name: str
    send: Callable[[AccountClient], object]
    expected_error: str = ""  # Text that the rejection must contain. If empty, the input must succeed.


def parse_response(response: httpx2.Response) -> Any:
    if not response.is_success:
        raise InputRejectedError(f"{response.status_code} {response.text}")
    return response.json()


def build_upload_step(
    resource: str, name: str, build_file: Callable[..., Any], *size: Any
) -> Callable[[AccountClient], None]:
    def send(client: AccountClient) -> None:
        created = parse_response(client.post(f"/api/{resource}", files={"file": (name, build_file(*size))}))
        url = f"/api/{resource}/{created['id']}"
        if resource == "imports":
            wait_until(lambda: client.call("GET", url)["status"] not in ("queued", "running"), 1800)
            if not (report := client.call("GET", url))["conversations"] or report["error"]:
                raise InputRejectedError(json.dumps(report))
        client.call("DELETE", url)
        if resource == "imports":
            wait_until(lambda: not client.call("GET", "/api/conversations?q=Hello")["results"], 600)

    return send


def send_message(client: AccountClient, text: str, **conversation_fields: Any) -> Any:
    pk = client.call("POST", "/api/conversations", json=conversation_fields)["id"]
    [reply] = parse_response(client.post(f"/api/conversations/{pk}/messages", json={"content": text}))["replies"]
    return reply


def send_nested_macros(client: AccountClient, depth: int) -> None:
    character = client.call("POST", "/api/characters", json={"name": "Keeper"})["id"]
    send_message(client, "{{random:" * depth + "a" + "}}" * depth, characters=[character])


def send_with_regex_keys(client: AccountClient, key: str) -> None:
    """Raise InputRejectedError if the prompt reports skipped keys. The reply succeeds in either case."""
    entries = [{"keys": [key], "content": "Lore"}] * 200
    book = client.call("POST", "/api/lorebooks", files={"file": ("keys.json", json.dumps({"entries": entries}))})
    reply = send_message(client, "a" * 5000 + "!", lorebooks=[book["id"]])
    if "regex keys were skipped" in (prompt := client.get(f"/api/messages/{reply['id']}/prompt").text):
        raise InputRejectedError(prompt[prompt.index("Some regex") :].partition('"')[0])


def generate_cases(server: Server) -> Iterator[Case]:
    yield Case("message of 200,000 characters", lambda client: send_message(client, files.build_text(200_000).decode()))
    yield Case("message, one more", lambda client: send_message(client, "a" * 200_001), "200,000")
    for resource, name, build_file in [
        ("characters", "card.json", files.build_large_card),
        ("lorebooks", "lorebook.json", files.build_lorebook),
        ("presets", "preset.json", files.build_preset),
        ("documents", "document.txt", files.build_text),
        ("stories", "manuscript.txt", files.build_text),
    ]:
        yield Case(f"{name} of 50 MB", build_upload_step(resource, name, build_file, 50 * MB))
        yield Case(f"{name}, one byte more", build_upload_step(resource, name, build_file, 50 * MB + 1), "50 MB")
    for resource, name, build_file in [
        ("characters", "card.charx", files.build_charx),
        ("documents", "document.docx", files.build_docx_with_image),
        ("stories", "manuscript.docx", files.build_docx_with_image),
    ]:
        yield Case(f"{name} of 200 MB unpacked", build_upload_step(resource, name, build_file, 200 * MB))
        yield Case(f"{name}, more unpacked", build_upload_step(resource, name, build_file, 200 * MB + 1000), "200 MB")
    for name, resource, file_name, build_file, arguments, expected_error in UPLOAD_CASES:
        yield Case(name, build_upload_step(resource, file_name, build_file, *arguments), expected_error)
    yield Case("macros nested 10 deep", lambda client: send_nested_macros(client, 10))
    yield Case("macros, one deeper", lambda client: send_nested_macros(client, 11), "10 levels")
    yield Case("regex keys that are quick", lambda client: send_with_regex_keys(client, "/a!/"))
    yield Case("regex keys that run away", lambda client: send_with_regex_keys(client, r"/(a|aa)+\1$/"), "100 ms")
    yield from _generate_dense_docx_cases()
    yield from _generate_quota_cases(server)


def _generate_dense_docx_cases() -> Iterator[Case]:
    """Yield Word files within the byte limits whose many small elements take far more memory once parsed."""
    for resource in ("documents", "stories"):
        upload = partial(build_upload_step, resource, "a.docx", files.build_dense_docx)
        yield Case(f"dense Word file, as {resource}", upload(200 * MB, "<w:p/>"), "5,000,000")
        yield Case(f"Word file with 50 MB of text, as {resource}", upload(53 * MB))
        yield Case(f"Word file with more text, as {resource}", upload(200 * MB), "50 MB")
        yield Case(f"Word file of 5 million tags, as {resource}", upload(29 * MB, "<w:p/>"))


def _generate_quota_cases(server: Server) -> Iterator[Case]:
    def send_60_messages(client: AccountClient) -> None:
        for _ in range(60):
            send_message(client, "Again.")

    def with_quota_update(
        assignments: str, next_step: Callable[[AccountClient], object]
    ) -> Callable[[AccountClient], object]:
        return lambda client: (
            server.query(f"UPDATE llm_accountquota SET {assignments} RETURNING 1"),
            next_step(client),
        )

    def send_one_message(client: AccountClient) -> None:
        send_message(client, "Again.")

    yield Case("replies, 60 in a minute", with_quota_update("recent_replies = '{}'", send_60_messages))
    # Reset the 60 timestamps to now, because a slow machine needs more than a minute to send them.
    refresh_timestamps = "recent_replies = array_fill(now(), ARRAY[cardinality(recent_replies)])"
    yield Case("replies, one more", with_quota_update(refresh_timestamps, send_one_message), "60 replies")
    yield Case(
        "replies under a cost cap", with_quota_update("recent_replies = '{}', daily_cost_cap = 100", send_one_message)
    )
    yield Case("replies past a cost cap", with_quota_update("daily_cost_cap = 0.01", send_one_message), "cost cap")
