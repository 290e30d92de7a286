"""An account's content as the API returns it, and the comparison of two such snapshots."""

import hashlib
import io
from collections import defaultdict

from PIL import Image

# The collection whose ids each field holds. A field named `id` belongs to the list that contains its object.
COLLECTION_BY_FIELD = {
    **dict.fromkeys(["conversation", "conversation_id", "trigger_id"], "conversations"),
    **dict.fromkeys(["character", "characters", "witnesses", "embedded_in"], "characters"),
    **dict.fromkeys(["book", "lorebooks", "linked_lorebooks"], "lorebooks"),
    **dict.fromkeys(["message_ids", "related_message_id", "quoted_message_id"], "messages"),
    "preset": "presets",
    "persona": "personas",
    "item": "profile_items",
    "family": "families",
}
# Their values encode ids, so they cannot be compared after an import has renumbered the rows.
ID_DERIVED_FIELDS = {"url", "avatar_url", "ref"}


def take_snapshot(account):
    snapshot = {
        "account": account.get_json("account"),
        "tokens": [{"name": token["name"]} for token in account.list_results("tokens")],
        "usage": account.list_results("usage/calls"),
        "personas": account.list_results("personas"),
        "presets": account.list_results("presets"),
        "facts": account.get_json("memory/facts", include_hidden="true")["data"],
        "profile": account.get_json("memory")["data"],
        "profile_items": account.get_json("memory/items")["data"],
        "profile_history": account.get_json("memory/history")["data"],
        "index": account.get_json("memory/stats")["data"],
        # The import of an account export adds a report of its own.
        "imports": [report for report in account.list_results("imports") if report["programs"] != ["memoryproject"]],
    }
    detail_readers = {
        "characters": read_character,
        "lorebooks": lambda account, path: {"entries": account.list_results(f"{path}/entries")},
        "documents": lambda account, path: {"pages": account.list_results(f"{path}/pages")},
        "conversations": read_conversation,
        "stories": read_story,
    }
    for collection, read_details in detail_readers.items():
        paths = [f"{collection}/{item['id']}" for item in account.list_results(collection)]
        snapshot[collection] = [account.get_json(path) | read_details(account, path) for path in paths]
    return snapshot


def read_character(account, path):
    with Image.open(io.BytesIO(account.get_bytes(f"{path}/card.png"))) as picture:
        picture_digest = hashlib.sha256(picture.tobytes()).hexdigest()
    return {
        "picture_digest": picture_digest,
        "card": account.get_json(f"{path}/card.json"),
        "diary": account.get_json(f"{path}/memories")["memories"],
        "diary_schedule": account.get_json(f"{path}/diary-habit"),
    }


def read_conversation(account, path):
    messages = account.list_results(f"{path}/messages")
    for message in messages:
        if message["remembered"]:
            message["memories"] = account.list_results(f"messages/{message['id']}/memories")
    return {
        "messages": messages,
        "members": account.list_results(f"{path}/members"),
        "summary": account.list_results(f"{path}/summary"),
    }


def read_story(account, path):
    chapters = account.list_results(f"{path}/chapters")
    for chapter in chapters:
        for resource in ["ledger", "review", "quality", "revision", "feedback", "versions"]:
            response = account.get(f"/api/{path}/chapters/{chapter['number']}/{resource}")
            chapter[resource] = None if response.status_code == 404 else response.raise_for_status().json()
    return {
        "chapters": chapters,
        "cast": account.list_results(f"{path}/cast"),
        "outline": account.list_results(f"{path}/outline"),
        "dashboard": account.get_json(f"{path}/dashboard"),
    }


def list_differences(expected_snapshot, actual_snapshot, is_renumbered=False):
    """Describe each value of `expected_snapshot` that `actual_snapshot` lacks or changes. Added fields are allowed.

    With `is_renumbered`, ids may differ, provided that old and new ids correspond one to one in each collection.
    """
    id_pairs = defaultdict(set)

    def compare_values(expected, actual, path, field="", parent_field=""):
        collection = parent_field if field == "id" else COLLECTION_BY_FIELD.get(field)
        if isinstance(expected, dict) and isinstance(actual, dict):
            for key, value in expected.items():
                if key not in actual:
                    yield f"{path}.{key}: missing"
                elif not (is_renumbered and key in ID_DERIVED_FIELDS and value and actual[key]):
                    yield from compare_values(value, actual[key], f"{path}.{key}", key, field)
        elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
            for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=True)):
                yield from compare_values(expected_item, actual_item, f"{path}[{index}]", field, parent_field)
        elif is_renumbered and collection and is_id(expected) and is_id(actual):
            old_id, new_id = str(expected), str(actual)
            if any((old == old_id) != (new == new_id) for old, new in id_pairs[collection]):
                yield f"{path}: id {old_id} became {new_id}, which conflicts with other ids of {collection}"
            id_pairs[collection].add((old_id, new_id))
        elif expected != actual:
            yield f"{path}: expected {expected!r:.300}, got {actual!r:.300}"

    return list(compare_values(expected_snapshot, actual_snapshot, "snapshot"))


def is_id(value):
    """Ids are nonzero integers, as numbers or as text, or UUIDs. A character's name in a story is not one."""
    if isinstance(value, str):
        return value.isdecimal() or (len(value) == 36 and value.count("-") == 4)
    return isinstance(value, int) and value != 0
