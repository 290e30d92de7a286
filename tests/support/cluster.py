"""Caches migrated Postgres clusters, because applying every migration takes over ten seconds and copying does not."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import django

from memoryproject import paths

CACHE_DIRECTORY = paths.get_cache_directory() / "test-clusters"
MAX_CACHED_CLUSTERS = 20


def copy_migrated_cluster(data_dir):
    """Put a cluster with all of the checkout's migrations into `data_dir`, and build it first if it is not cached."""
    digests = _hash_schema_files()
    template = CACHE_DIRECTORY / hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()[:16]
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    paths.create_directories(data_dir)
    with (CACHE_DIRECTORY / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not (template / "digests.txt").exists():
            _build_template(template, digests)
        template.touch()
        shutil.copytree(template / "postgres", data_dir / "postgres")


def _hash_schema_files():
    """Return a digest of each input that decides the schema: the migrations, Django, and the code that runs initdb."""
    files = [
        *paths.SOURCE_ROOT.glob("[a-z]*/**/migrations/0*.py"),
        paths.SOURCE_ROOT / "memoryproject/embedded/postgres.py",
    ]
    return {django.__version__, *(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)}


def _build_template(template, digests):
    """Migrate a copy of the closest earlier cluster, or a new one, and move it to `template`."""
    cached = {file.parent: set(file.read_text().split()) for file in CACHE_DIRECTORY.glob("*/digests.txt")}
    ancestors = [directory for directory in cached if cached[directory] <= digests]
    with tempfile.TemporaryDirectory() as data_dir:
        if closest := max(ancestors, key=lambda directory: len(cached[directory]), default=None):
            shutil.copytree(closest / "postgres", Path(data_dir, "postgres"))
        environment = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
        environment |= {"DATA_DIR": data_dir, "DJANGO_SETTINGS_MODULE": "memoryproject.settings"}
        subprocess.run([sys.executable, "-m", __name__], env=environment, cwd=paths.SOURCE_ROOT, check=True)
        shutil.rmtree(template, ignore_errors=True)
        shutil.copytree(Path(data_dir, "postgres"), template / "postgres")
    (template / "digests.txt").write_text("\n".join(digests))
    for directory in sorted(cached, key=os.path.getmtime, reverse=True)[MAX_CACHED_CLUSTERS:]:
        shutil.rmtree(directory)


if __name__ == "__main__":
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    django.setup()

    from memoryproject.embedded.stores import run_stores

    with run_stores(settings.DATA_DIR, broker=False):
        call_command("migrate", verbosity=0, skip_checks=True)
        connection.close()
        connection.close_pool()
