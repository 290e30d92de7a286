import json

from django.apps import apps
from django.core.management import call_command

from tests.support.account import PopulatedAccount
from tests.support.server import Server


def test_deployment_check_passes_with_https(tmp_path):
    server = Server(tmp_path / "data", {"HTTPS": "true", "ALLOWED_HOSTS": "chat.example.com"})

    result = server.manage("check", "--deploy", "--fail-level", "WARNING")

    assert result.returncode == 0, result.stderr


def test_api_schema_validates_without_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")

    assert "/api/memory/search:" in (tmp_path / "schema.yaml").read_text()


def test_dumpdata_includes_every_populated_model(user, worker, model, settings, tmp_path):
    settings.RECALL_EMBEDDER = ""
    PopulatedAccount(user, worker, model, "quokka")

    call_command("dumpdata", "--output", tmp_path / "all.json", verbosity=0)

    dumped_labels = {row["model"] for row in json.loads((tmp_path / "all.json").read_text())}
    assert {model._meta.label_lower for model in apps.get_models() if model._default_manager.exists()} == dumped_labels
