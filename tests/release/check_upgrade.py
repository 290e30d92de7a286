"""Today's code opens each release's DATA_DIR, backup and account export with the same content and the expected recall.

Both versions are driven through HTTP and manage.py only.
"""

import copy
import io
import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.server import Server
from tests.support.standin import StandIn

from .client import ReleaseClient
from .recall import check_expectations, measure_recall
from .releases import RELEASES, build_release
from .snapshot import list_differences, take_snapshot

# A slow machine must not drop a memory source from a prompt, nor a fast one reach the rate limit.
SERVER_ENVIRONMENT = {"MEMORY_DEADLINE_SECONDS": 60, "MAX_REPLIES_A_MINUTE": 10_000, "PYTHONPATH": ""}


@dataclass
class ReleaseData:
    """What the release's server stored, and what its API returned."""

    data_directory: Path
    backup_path: Path
    account_export: bytes
    token: str
    snapshot: dict
    recall: dict


@dataclass
class UpgradeResult:
    """What today's API returned for that data."""

    is_import: bool
    snapshot: dict
    recall: dict
    reimport_report: dict
    is_repetition_recalled: bool
    logs: str


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def release_data(release, tmp_path_factory):
    program = build_release(release, tmp_path_factory.mktemp("source"))
    directory = tmp_path_factory.mktemp("release")
    data_directory, backup_path = directory / "data", directory / "backup.zip"
    with StandIn() as model, Server(data_directory, model.env | SERVER_ENVIRONMENT, program) as server:
        token = server.issue_token("ada")
        with ReleaseClient(server.url, token) as account:
            probes = release.populate_account(account, model)
            account.wait_until_idle()
            recall = measure_recall(account, model, probes)
            check_expectations(recall)
            account.wait_until_idle()
            snapshot = take_snapshot(account)
            account_export = account.get_bytes("account/export")
        run_management_command(server, "backup", backup_path)
    return ReleaseData(data_directory, backup_path, account_export, token, snapshot, recall)


def run_management_command(server, *arguments):
    result = server.manage(*arguments, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def model():
    """Has no scripted answers, so it cannot regenerate content that an upgrade lost."""
    with StandIn() as model:
        yield model


@pytest.fixture(scope="module")
def restored_server(release_data, model, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("restored") / "data", model.env | SERVER_ENVIRONMENT)
    run_management_command(server, "restore", release_data.backup_path)
    with server:
        yield server


@pytest.fixture(scope="module", params=["data_directory", "backup", "account_export"])
def upgrade_result(request, release, release_data, model):
    def inspect_account(server, token, is_import=False):
        with ReleaseClient(server.url, token) as account:
            if is_import:
                account.import_file("account.zip", release_data.account_export)
            account.wait_until_idle()
            snapshot = take_snapshot(account)
            recall = measure_recall(account, model, list(release_data.recall))
            reimport_report = account.import_file("chats.zip", release.build_chat_archive())
            is_repetition_recalled = release.forget_repeated_message(account, model)
        return UpgradeResult(is_import, snapshot, recall, reimport_report, is_repetition_recalled, server.read_logs())

    if request.param == "data_directory":
        with Server(release_data.data_directory, model.env | SERVER_ENVIRONMENT) as server:
            return inspect_account(server, release_data.token)
    server = request.getfixturevalue("restored_server")
    if request.param == "backup":
        return inspect_account(server, release_data.token)
    # The restored account holds the export's ids, so every imported row must get a different one.
    return inspect_account(server, server.issue_token("grace"), is_import=True)


def test_release_account_has_rows_in_every_exported_table(release_data):
    with zipfile.ZipFile(io.BytesIO(release_data.account_export)) as archive:
        tables = json.loads(archive.read("account.json"))["tables"]

    assert tables
    assert [label for label, table in tables.items() if not table["rows"]] == []


@pytest.mark.parametrize("is_renumbered", [False, True])
def test_snapshot_comparison_allows_only_added_fields(release_data, is_renumbered):
    snapshot = copy.deepcopy(release_data.snapshot)
    snapshot["personas"][0]["added_field"] = 1
    assert list_differences(release_data.snapshot, snapshot, is_renumbered) == []

    snapshot["personas"][0]["name"] = "Changed"
    del snapshot["presets"][0]["name"]
    snapshot["facts"].pop()
    snapshot["conversations"][-1]["messages"][-1]["conversation"] = snapshot["conversations"][0]["id"]

    assert len(list_differences(release_data.snapshot, snapshot, is_renumbered)) == 4


def test_content_is_unchanged(release, release_data, upgrade_result):
    expected = copy.deepcopy(release_data.snapshot)
    release.migrate_snapshot(expected)
    if upgrade_result.is_import:
        # The importing account keeps its own user name and tokens.
        del expected["account"]["username"], expected["tokens"]
        expected["usage"] = [call | {"imported": True} for call in expected["usage"]]

    differences = list_differences(expected, upgrade_result.snapshot, is_renumbered=upgrade_result.is_import)

    assert not differences, "\n".join(differences)


def test_recall_finds_the_expected_texts_and_crosses_no_scope(release_data, upgrade_result):
    """Incidental matches change with the ranker, but the assistant's texts and the characters' must stay apart."""
    probes = release_data.recall.items()
    assistant_texts = {text for probe, old in probes if not probe.conversation_title for text in old["prompt"]}

    check_expectations(upgrade_result.recall)
    for probe, old in probes:
        new = upgrade_result.recall[probe]
        for search_name, hits in old["search"].items():
            matching_hits = {hit for hit in hits if list_long_words(hit) & list_long_words(probe.question)}
            assert matching_hits <= set(new["search"][search_name]), probe
        if not probe.conversation_title:
            assert set(new["prompt"]) <= assistant_texts, probe
        elif assistant_texts.isdisjoint(old["prompt"]):
            assert assistant_texts.isdisjoint(new["prompt"]), probe


def list_long_words(text):
    return set(re.findall(r"\w{5,}", text.lower()))


def test_forgotten_text_stays_forgotten(upgrade_result):
    forgotten_texts = [text for probe in upgrade_result.recall for text in probe.forgotten_texts]
    measurements = str(list(upgrade_result.recall.values()))

    assert forgotten_texts
    assert [text for text in forgotten_texts if text in measurements] == []


def test_forgetting_after_the_upgrade_withdraws_an_old_repeating_reply(upgrade_result):
    assert not upgrade_result.is_repetition_recalled


def test_reimport_neither_duplicates_nor_restores_deleted_conversations(upgrade_result):
    report = upgrade_result.reimport_report

    assert (report["conversations"], report["messages"], report["added"]) == (0, 0, {})


def test_server_logs_no_exception(upgrade_result):
    assert "Traceback" not in upgrade_result.logs, upgrade_result.logs
