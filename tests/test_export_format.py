"""The labels and field names of account exports are pinned, and an import rejects unknown ones."""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from characters.models import Persona
from conversations.imports.tests.samples import Importer, build_zip
from conversations.models import Conversation
from memoryproject.accounts import registry
from memoryproject.accounts.archives import Archive
from memoryproject.accounts.erasure import count_rows
from memoryproject.accounts.restore import AccountRestore, find_manifest
from memoryproject.core.errors import ApplicationError

from .support.account import download_export, read_zip_members
from .support.chat import Chat, assert_ok, build_history
from .support.users import create_api_client

FORMAT_PATH = Path(__file__).with_name("export_format.txt")
UPDATE_INSTRUCTIONS = """The export format differs from tests/export_format.txt.
For a new table or field, write the `current` line to that file, in place of the `pinned` one.
Never change or remove a released name there. In the app's portability.py:
  renamed model: keep the label
  renamed field: archive_names={"new_name": "old_name"}
  removed field: removed_fields=["old_name"], and drop its ">label" in that file if it has one
"""


def build_format_line(table, manifest):
    if not table.exported:
        return table.label
    fields = manifest["tables"][table.label]["fields"]
    names = [f"{name}>{field['refers_to']}" if "refers_to" in field else name for name, field in fields.items()]
    return " ".join([table.label, *names, *table.removed_fields])


def test_export_format_matches_pinned_format(api):
    manifest = json.loads(read_zip_members(download_export(api))["account.json"])
    lines = [line for line in FORMAT_PATH.read_text().splitlines() if line and not line.startswith("#")]
    pinned_lines = {line.split()[0]: line for line in lines}
    current_lines = {label: build_format_line(table, manifest) for label, table in registry.get_tables().items()}

    differences = [
        f"pinned:  {pinned_lines.get(label, '(none)')}\ncurrent: {current_lines.get(label, '(none)')}"
        for label in sorted(pinned_lines | current_lines)
        if set(pinned_lines.get(label, "").split()) != set(current_lines.get(label, "").split())
    ]

    if differences:
        pytest.fail("\n".join([UPDATE_INSTRUCTIONS, *differences]), pytrace=False)


def test_restored_fields_do_not_rely_on_database_defaults():
    """A restore writes every column with COPY, so a field that an older export lacks needs a Python `default`."""
    fields = [field for table in registry.get_tables().values() if table.restored for field in table.model._meta.fields]

    assert [field for field in fields if field.has_db_default() and not field.has_default()] == []


@pytest.fixture
def members(api):
    """The members of an export with one persona and one conversation."""
    assert_ok(api.post("/api/personas", {"name": "Isolde", "description": "Draws charts.", "is_default": True}))
    Chat(api, title="Pets", note="Be brief.", messages=build_history("Hello"))
    return read_zip_members(download_export(api))


@pytest.fixture
def importer(stranger, worker):
    return Importer(create_api_client(stranger), worker)


def edit_json_member(members, name, edit):
    """Call `edit` on the single JSON object in the member `name`, and store the result."""
    document = json.loads(members[name])
    edit(document)
    members[name] = json.dumps(document).encode()


def describe_table(members, label, *field_names):
    description = {"rows": 1, "fields": {name: {} for name in field_names}}
    edit_json_member(members, "account.json", lambda manifest: manifest["tables"].update({label: description}))


def add_row_field(members, label, name):
    edit_json_member(members, f"tables/{label}.jsonl", lambda row: row.update({name: 1}))


@pytest.mark.parametrize(
    ("edit_members", "unknown_name", "expected_code"),
    [
        (lambda members: describe_table(members, "diary.dream", "id"), "diary.dream", "unknown_export_table"),
        (lambda members: describe_table(members, "accounts.user", "id"), "accounts.user", "unknown_export_table"),
        (lambda members: members.update({"tables/diary.dream.jsonl": b"{}"}), "diary.dream", "unknown_export_table"),
        (lambda members: describe_table(members, "characters.persona", "mood"), "mood", "unknown_export_field"),
        (lambda members: add_row_field(members, "conversations.version", "mood"), "mood", "unknown_export_field"),
    ],
    ids=["manifest table", "unexported table", "table file", "manifest field", "row field"],
)
def test_import_rejects_unknown_name(members, importer, stranger, edit_members, unknown_name, expected_code):
    edit_members(members)

    job = importer(build_zip(members))

    assert job["status"] == "failed"
    assert repr(unknown_name) in job["error"]
    assert set(count_rows(stranger)) == {"accounts.user", "accounts.token", "imports.import"}
    archive = Archive(io.BytesIO(build_zip(members)))
    with pytest.raises(ApplicationError) as error:
        AccountRestore(stranger, archive, *find_manifest(archive)).write({}, lambda: None)
    assert error.value.code == expected_code


def test_import_uses_defaults_for_missing_fields_and_tables(members, importer, stranger):
    edit_json_member(members, "tables/characters.persona.jsonl", lambda row: row.pop("is_default"))
    edit_json_member(members, "tables/conversations.conversation.jsonl", lambda row: row.pop("note"))
    edit_json_member(members, "tables/conversations.conversation.jsonl", lambda row: row.pop("created_at"))
    edit_json_member(members, "account.json", lambda manifest: manifest["tables"].pop("diary.habit"))
    del members["tables/diary.habit.jsonl"]

    assert importer(build_zip(members))["error"] == ""

    assert Persona.objects.for_user(stranger).values_list("name", "is_default").get() == ("Isolde", False)
    assert Conversation.objects.for_user(stranger).values_list("title", "note").get() == ("Pets", "")


def test_archive_names_apply_to_export_and_import(members, api, importer, stranger, monkeypatch):
    """Declares personas as if `description` had been renamed from `bio`, and `age` had been removed."""
    tables = registry.get_tables()
    persona_table = tables["characters.persona"]
    renamed_table = replace(persona_table, archive_names={"description": "bio"}, removed_fields=["age"])
    monkeypatch.setitem(tables, "characters.persona", renamed_table)

    members = read_zip_members(download_export(api))

    row = json.loads(members["tables/characters.persona.jsonl"])
    assert (row["bio"], "description" in row) == ("Draws charts.", False)
    assert set(json.loads(members["account.json"])["tables"]["characters.persona"]["fields"]) == set(row)
    add_row_field(members, "characters.persona", "age")
    assert importer(build_zip(members))["error"] == ""
    assert Persona.objects.for_user(stranger).get().description == "Draws charts."
