import pytest

from . import mock_responses
from .mock_responses import FIRST_CHAPTER_NOTES, build_character_notes, build_notes, build_thread_update


class StoryClient:
    """Drives one story through the API. Each `path` is relative to the story's URL."""

    def __init__(self, api, worker, model, **fields):
        self.api, self.worker, self.model = api, worker, model
        created = api.post("/api/stories", {"title": "Saltmere", "premise": "The light went out."} | fields)
        assert created.status_code == 201, created.data
        self.id = created.data["id"]
        self.url, self.page = f"/api/stories/{self.id}", f"/stories/{self.id}"

    def send_request(self, method, path="", body=None):
        return getattr(self.api, method)(f"{self.url}/{path}".rstrip("/"), body)

    def request_data(self, method, path="", body=None):
        response = self.send_request(method, path, body)
        assert response.status_code < 300, response.data
        return response.data

    def get(self, path=""):
        data = self.request_data("get", path)
        return data.get("results", data)

    def generate_chapters(self, chapters=None):
        self.request_data("post", "generate", {} if chapters is None else {"chapters": chapters})
        self.worker.run()
        return self

    def add_chapters(self, *texts):
        for text in texts:
            self.request_data("post", "chapters", {"content": text})
        self.worker.run()

    def run_step(self):
        for job in self.worker.drain_queues():
            self.worker.run_task(job)

    def get_texts(self):
        return [chapter["content"] for chapter in self.get("chapters")]

    def list_output_types(self):
        return [request.schema_name or "draft" for request in self.model.requests]

    def get_last_request(self, output_type=None):
        return [request for request in self.model.requests if request.schema_name == output_type][-1]

    def get_member_id(self, name):
        return next(member["id"] for member in self.get("cast") if member["name"] == name)


@pytest.fixture(autouse=True)
def embedder_name(settings):
    """Turn the embedder off for speed, and return its name for the tests that search by meaning."""
    name, settings.RECALL_EMBEDDER = settings.RECALL_EMBEDDER, ""
    return name


@pytest.fixture
def book(api, worker, model):
    mock_responses.script_story_responses(model)
    return StoryClient(api, worker, model)


@pytest.fixture
def story_with_threads(book):
    """Three chapters. Chapter 1 starts a callback, a secret and a tension; 2 changes none; 3 changes all three."""
    third = build_notes(
        characters=[build_character_notes("Ines Varga", new_knowledge=["Finch is bluffing"])],
        thread_updates=[
            build_thread_update(1, "used"),
            build_thread_update(2, "shared", "Ines Varga"),
            build_thread_update(3, "resolved"),
            build_thread_update(9, "used"),
        ],
    )
    book.model.queue_output("LedgerNotes", FIRST_CHAPTER_NOTES, build_notes(), third)
    return book.generate_chapters(3)
