"""An API client for one account, limited to routes that every release has."""

from tests.support.client import AccountClient
from tests.support.server import wait_until


class ReleaseClient(AccountClient):
    """Paths are relative to /api/."""

    def get_json(self, path, **params):
        return self.call("GET", f"/api/{path}", params=params)

    def get_bytes(self, path):
        return self.get(f"/api/{path}").raise_for_status().content

    def list_results(self, path):
        page = self.get_json(path, limit=1000)
        assert not page.get("next"), f"{path} has more than 1,000 results"
        return page["results"]

    def post_json(self, path, **body):
        return self.call("POST", f"/api/{path}", json=body)

    def put_json(self, path, **body):
        return self.call("PUT", f"/api/{path}", json=body)

    def patch_json(self, path, **body):
        return self.call("PATCH", f"/api/{path}", json=body)

    def delete_resource(self, path, **params):
        return self.call("DELETE", f"/api/{path}", params=params)

    def upload_file(self, path, file_name, content, **fields):
        return self.call("POST", f"/api/{path}", files={"file": (file_name, content)}, data=fields)

    def send_message(self, conversation_id, content, **options):
        return self.post_json(f"conversations/{conversation_id}/messages", content=content, **options)

    def import_file(self, file_name, content):
        """Upload `content`, wait for the import to succeed, and return its report."""
        path = f"imports/{self.upload_file('imports', file_name, content)['id']}"
        wait_until(lambda: self.get_json(path)["status"] in ("done", "failed"), 120)
        report = self.get_json(path)
        assert report["status"] == "done", report
        return report

    def wait_until_idle(self):
        """Wait until no indexing or learning job is due."""

        def is_idle():
            return not (
                self.get_json("memory/stats")["data"]["pending"]
                or self.get_json("memory/work")["data"]["pending"]
                or any(document["indexing"] for document in self.list_results("documents"))
            )

        wait_until(is_idle, 300, lambda: f"{self.get_json('memory/stats')} {self.get_json('memory/work')}")
