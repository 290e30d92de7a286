"""Helpers that make projects and read memory through the API."""

from django.core.files.uploadedfile import SimpleUploadedFile

from .chat import assert_ok


def create_project(api, memory="isolated", name="Garden", **fields):
    return assert_ok(api.post("/api/projects", {"name": name, "memory": memory, **fields}))["id"]


def upload_document(api, text, **fields):
    file = SimpleUploadedFile("notes.txt", text.encode())
    return assert_ok(api.post("/api/documents", {"file": file, **fields}, format="multipart"))


def search_texts(api, query, **scope):
    return [hit["text"] for hit in assert_ok(api.get("/api/memory/search", {"q": query, **scope}))["data"]]


def get_context(api, query, **fields):
    return assert_ok(api.post("/api/memory/context", {"query": query, **fields}))["data"]
