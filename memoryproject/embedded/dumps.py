"""Runs pg_dump and pg_restore on the default database."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from django.conf import settings
from django.db import connection
from psycopg.conninfo import make_conninfo

from memoryproject.embedded import downloads
from memoryproject.embedded.console import Console
from memoryproject.embedded.errors import StartupError


def dump_database(snapshot_id: str, output_file: IO[bytes]) -> None:
    # A superuser often owns the pgvector extension, and other roles could not restore its statements.
    options = ["--format=custom", "--compress=zstd", "--exclude-extension=vector", f"--snapshot={snapshot_id}"]
    with _run_client("pg_dump", options, stdout=subprocess.PIPE) as process:
        shutil.copyfileobj(process.stdout, output_file)


def restore_database(dump_file: IO[bytes]) -> None:
    options = ["--single-transaction", "--clean", "--if-exists", "--no-owner", "--no-privileges"]
    # If pg_restore exits early, its stderr is more informative than the BrokenPipeError.
    with _run_client("pg_restore", options, stdin=subprocess.PIPE) as process, suppress(BrokenPipeError), process.stdin:
        shutil.copyfileobj(dump_file, process.stdin)


@contextmanager
def _run_client(program: str, options: list[str], **pipes: Any) -> Iterator[Any]:
    bin_dir = downloads.install_stores(settings.DATA_DIR, Console(), None)
    all_parameters = connection.get_connection_params()
    parameters = {key: value for key, value in all_parameters.items() if isinstance(value, str | int)}
    # The password goes in the environment because command lines are world-readable.
    password_environment = {"PGPASSWORD": str(parameters.pop("password"))} if "password" in parameters else {}
    command = [str(bin_dir / program), "--no-password", f"--dbname={make_conninfo('', **parameters)}", *options]
    with tempfile.TemporaryFile("w+", errors="replace") as stderr_file:
        with subprocess.Popen(command, env=os.environ | password_environment, stderr=stderr_file, **pipes) as process:
            yield process
        if process.returncode:
            stderr_file.seek(0)
            raise StartupError(stderr_file.readline().strip() or f"{program} exited with status {process.returncode}.")
