"""A client of a real server's API, for tests and benchmarks."""

import httpx2

from .server import wait_until


class AccountClient(httpx2.Client):
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)

    def call(self, method, path, **request_options):
        response = self.request(method, path, **request_options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def send_in_new_chat(self, content, **conversation_fields):
        """Send `content` in a new conversation and return the reply."""
        pk = self.call("POST", "/api/conversations", json=conversation_fields)["id"]
        [reply] = self.call("POST", f"/api/conversations/{pk}/messages", json={"content": content})["replies"]
        return reply

    def wait_until_indexed(self, timeout=300):
        wait_until(lambda: self.call("GET", "/api/memory/stats")["data"]["pending"] == 0, timeout)

    def search_texts(self, query):
        return [hit["text"] for hit in self.call("GET", "/api/memory/search", params={"q": query})["data"]]
