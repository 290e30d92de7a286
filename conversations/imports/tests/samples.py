"""Builders for files in other programs' export formats."""

import io
import json
import zipfile
from datetime import UTC

from django.core.files.uploadedfile import SimpleUploadedFile

from characters.formats import pictures, png
from conversations.imports.formats.detect import parse_chats
from conversations.imports.formats.tavern import DirectoryContext
from tests.support.chat import Chat, assert_ok

START_TIMESTAMP = 1_700_000_000


def build_node(key, parent, role, text, offset=0, **fields):
    content = {"content_type": "text", "parts": text if isinstance(text, list) else [text]}
    message = {
        "id": key,
        "author": {"role": role},
        "create_time": START_TIMESTAMP + offset,
        "content": content,
        **fields,
    }
    return {"id": key, "parent": parent, "message": message}


def build_chatgpt_tree(key, nodes, **fields):
    mapping = {"root": {"id": "root", "parent": None, "message": None}} | {item["id"]: item for item in nodes}
    for item in mapping.values():
        item["children"] = [other["id"] for other in nodes if other["parent"] == item["id"]]
    return {"id": key, "title": f"Chat {key}", "create_time": START_TIMESTAMP, "mapping": mapping, **fields}


def build_chatgpt_chat(key, *texts, **fields):
    nodes = [
        build_node(
            f"{key}-{offset}",
            f"{key}-{offset - 1}" if offset else "root",
            ["user", "assistant"][offset % 2],
            text,
            offset,
        )
        for offset, text in enumerate(texts)
    ]
    return build_chatgpt_tree(key, nodes, **{"current_node": nodes[-1]["id"], **fields})


def build_claude_chat(key, *texts):
    messages = [
        {
            "uuid": f"{key}-{offset}",
            "sender": ["human", "assistant"][offset % 2],
            "content": [{"type": "text", "text": text}],
        }
        for offset, text in enumerate(texts)
    ]
    return {"uuid": key, "name": f"Chat {key}", "created_at": "2024-03-01T10:00:00Z", "chat_messages": messages}


def build_tavern_line(name, text, offset=0, **fields):
    return {
        "name": name,
        "is_user": name == "You",
        "mes": text,
        "send_date": (START_TIMESTAMP + offset) * 1000,
        **fields,
    }


def build_tavern_log(*lines, character="Mara", **metadata):
    header = {
        "user_name": "You",
        "character_name": character,
        "create_date": START_TIMESTAMP * 1000,
        "chat_metadata": metadata,
    }
    return "\n".join(json.dumps(row) for row in [*([header] if character else []), *lines]).encode()


def build_card(name, **fields):
    document = {"spec": "chara_card_v2", "data": {"name": name, "first_mes": "Hello.", **fields}}
    return png.embed_card(pictures.create_placeholder_png(), {"chara": json.dumps(document).encode()}, {})


def to_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def build_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), to_bytes(content), compression)
    return buffer.getvalue()


def parse_content(content, zone=UTC):
    return list(parse_chats(io.BytesIO(to_bytes(content)), "file", zone, DirectoryContext()))


def get_selected_texts(chat):
    return [parsed_line.texts[parsed_line.selected].content for parsed_line in chat.lines]


class Importer:
    def __init__(self, api, worker):
        self.api, self.worker = api, worker

    def post_import(self, content, name="upload"):
        return self.api.post("/api/imports", {"file": SimpleUploadedFile(name, to_bytes(content))}, format="multipart")

    def start_import(self, content, name="upload"):
        return assert_ok(self.post_import(content, name))

    def get_report(self, job):
        return assert_ok(self.api.get(f"/api/imports/{job['id']}"))

    def __call__(self, content, name="upload"):
        job = self.start_import(content, name)
        self.worker.run()
        return self.get_report(job)

    def undo_import(self, job):
        assert_ok(self.api.delete(f"/api/imports/{job['id']}"))
        self.worker.run()

    def list_chats(self):
        """Return the chats in import order."""
        ids = sorted(chat["id"] for chat in assert_ok(self.api.get("/api/conversations"))["results"])
        return [Chat.from_id(self.api, pk) for pk in ids]

    def list_texts(self):
        return [chat.list_texts() for chat in self.list_chats()]

    def search_memory(self, query):
        self.worker.run()
        texts = [hit["text"] for hit in assert_ok(self.api.get("/api/memory/search", {"q": query}))["data"]]
        # Search results include each hit's neighbours, so filter them out.
        return [text for text in texts if any(word in text for word in query.split())]
