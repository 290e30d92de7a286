import json
import shutil
from zipfile import ZipFile

import psycopg
import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection

from characters.actions.characters import create_character, store_files
from memoryproject import paths
from memoryproject.embedded.stores import run_stores
from tests.support.server import Server


@pytest.fixture
def character(user):
    character = create_character(user, "Ilse")
    store_files(character, image=b"a picture")
    character.save()
    return character


@pytest.fixture
def backup(character, tmp_path):
    call_command("backup", tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def dump_contents(database):
    """Return every row, sequence value, index and constraint."""
    tables = [name for (name,) in database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    queries = [f'SELECT record::text FROM "{table}" record' for table in tables] + [
        "SELECT sequencename || last_value FROM pg_sequences WHERE last_value > 0",
        "SELECT indexname FROM pg_indexes WHERE schemaname = 'public'",
        "SELECT conname || confdeltype::text FROM pg_constraint WHERE connamespace = 'public'::regnamespace",
    ]
    return {query: sorted(database.execute(query)) for query in queries}


def rewrite_archive(backup, **transforms):
    copy_path = backup.with_name("copy.zip")
    with ZipFile(backup) as source, ZipFile(copy_path, "w") as target:
        for name in source.namelist():
            target.writestr(name, transforms.get(name.partition(".")[0], lambda content: content)(source.read(name)))
    return copy_path


def get_exit_message(*command):
    with pytest.raises(SystemExit) as raised:
        call_command(*command)
    return str(raised.value)


def test_restore_recovers_all_data_and_rolls_back_on_failure(character, chat, worker, tmp_path):
    chat.send("My cat is called Miso, 猫.")
    worker.run(["index"])
    backup, new_server = tmp_path / "backup.zip", Server(tmp_path / "new")
    call_command("backup", backup)

    failed_result = new_server.manage("restore", rewrite_archive(backup, database=lambda dump: dump[:-2000]))
    assert (failed_result.returncode, failed_result.stderr.split(":")[0]) == (1, "pg_restore")
    assert not [path for path in new_server.data_dir.glob("uploads/**/*") if path.is_file()]
    assert paths.get_or_create_secret_key(new_server.data_dir) != settings.SECRET_KEY

    result = new_server.manage("restore", backup)

    assert "Accounts: 1. Uploads: 1." in result.stdout, result.stderr
    assert (new_server.data_dir / "uploads" / character.image.name).read_bytes() == b"a picture"
    assert paths.get_or_create_secret_key(new_server.data_dir) == settings.SECRET_KEY
    connection_options = {
        "host": paths.get_postgres_socket_directory(new_server.data_dir),
        "user": paths.APP_NAME,
        "dbname": paths.APP_NAME,
    }
    with run_stores(new_server.data_dir, broker=False), psycopg.connect(**connection_options) as restored:
        rows = dump_contents(restored)
    connection.ensure_connection()
    assert rows == dump_contents(connection.connection)
    assert "Miso, 猫" in str(rows)
    shutil.rmtree(paths.get_socket_directory(new_server.data_dir))


def test_backup_is_private_and_omits_unreferenced_files(character, tmp_path):
    default_storage.save("stray", ContentFile(b"left by a crash"))

    call_command("backup", tmp_path)

    [backup] = tmp_path.iterdir()
    assert backup.stat().st_mode & 0o777 == 0o600
    assert [name for name in ZipFile(backup).namelist() if "/" in name] == [f"uploads/{character.image.name}"]


def test_backup_reports_missing_upload(character, tmp_path, capsys):
    default_storage.delete(character.image.name)

    call_command("backup", tmp_path)

    assert "missing, and are left out: 1" in capsys.readouterr().err


def test_backup_omits_secret_key_from_environment(user, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_KEY", settings.SECRET_KEY)

    call_command("backup", tmp_path / "backup.zip")

    assert settings.SECRET_KEY.encode() not in (tmp_path / "backup.zip").read_bytes()


def test_backup_and_restore_never_overwrite(backup, settings, tmp_path):
    assert "exists already" in get_exit_message("backup", backup)
    assert "does not exist" in get_exit_message("backup", tmp_path / "nowhere" / "backup.zip")

    settings.DATABASE_URL = "the one that is running"
    assert "This database is in use" in get_exit_message("restore", backup)


def test_restore_rejects_damaged_or_newer_backup(backup, tmp_path):
    def add_unknown_migration(manifest):
        return json.dumps(json.loads(manifest) | {"migrations": ["accounts.9999_later"]})

    assert "newer version" in get_exit_message("restore", rewrite_archive(backup, manifest=add_unknown_migration))
    assert "No such file" in get_exit_message("restore", tmp_path / "missing.zip")
    intact_bytes = backup.read_bytes()
    for damaged_bytes in [
        intact_bytes.replace(b"a picture", b"a pixture"),
        intact_bytes[: len(intact_bytes) // 2],
        b"",
    ]:
        backup.write_bytes(damaged_bytes)
        assert "is damaged" in get_exit_message("restore", backup)
