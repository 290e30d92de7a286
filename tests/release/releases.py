"""The releases whose stored data must keep opening, and how to build one."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.server import ROOT

from . import content_0_1_0


@dataclass(frozen=True)
class Release:
    version: str
    commit: str
    python_version: str
    # Called with (account, model) on the release's own server. Returns the RecallProbes for that content.
    populate_account: Callable
    # Returns the chat archive that `populate_account` imported.
    build_chat_archive: Callable
    # Changes a snapshot of that account in place, as later data migrations are meant to change the data.
    migrate_snapshot: Callable
    # Called with (account, model) on today's server. Returns whether a reply brought the forgotten text back.
    forget_repeated_message: Callable


RELEASES = [
    Release(
        version="0.1.0",
        commit="4a405a8",
        python_version="3.14",
        populate_account=content_0_1_0.populate_account,
        build_chat_archive=content_0_1_0.build_chat_archive,
        migrate_snapshot=content_0_1_0.migrate_snapshot,
        forget_repeated_message=content_0_1_0.forget_repeated_message,
    ),
]


def run_command(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} exited with status {result.returncode}:\n{result.stderr}"


def build_release(release, directory):
    """Extract `release` into `directory`, install its pinned requirements, and return the argv of its manage.py."""
    uv = os.environ.get("UV")
    assert uv, "The environment variable UV must be the absolute path of uv. Run `make test-release`."
    lookup = subprocess.run(["git", "cat-file", "-e", release.commit], cwd=ROOT, capture_output=True, text=True)
    assert lookup.returncode == 0, f"Cannot read commit {release.commit}. Try `git fetch --unshallow`.\n{lookup.stderr}"
    run_command("git", "archive", "--output", directory / "source.tar", release.commit, cwd=ROOT)
    run_command("tar", "-xf", "source.tar", cwd=directory)
    run_command(uv, "venv", "--python", release.python_version, ".venv", cwd=directory)
    run_command(uv, "pip", "install", "--python", ".venv", "--requirements", "requirements.txt", cwd=directory)
    # Celery prepends the working directory to sys.path, so in the checkout the release would import today's apps.
    return "env", "-C", directory, directory / ".venv/bin/python", directory / "manage.py"
