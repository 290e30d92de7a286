"""Locations of data, downloads and sockets. Settings import this module, so it must not import Django."""

import hashlib
import os
import re
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

APP_NAME = "memoryproject"
# The directory that contains the top-level packages: the checkout, or site-packages.
SOURCE_ROOT = Path(__file__).parents[1]
# A Unix socket path is limited to about 100 bytes, and it appears unquoted in URLs and host lists.
SOCKET_DIRECTORY_PATTERN = re.compile(r"[\w./-]{1,75}", re.ASCII)


class DirectoryError(SystemExit):
    """Exits with a one-line message, because it is raised while settings load and no handler is installed yet."""


def get_data_directory() -> Path:
    return _resolve_directory("DATA_DIR", Path("/var/lib", APP_NAME), platformdirs.user_data_path(APP_NAME))


def get_cache_directory() -> Path:
    return _resolve_directory("CACHE_DIR", Path("/var/cache", APP_NAME), platformdirs.user_cache_path(APP_NAME))


def _resolve_directory(variable: str, root_default: Path, user_default: Path) -> Path:
    # Postgres runs as an unprivileged user, which cannot access root's home directory.
    default = root_default if os.geteuid() == 0 else user_default
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def create_directories(data_dir: Path) -> None:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        get_socket_directory(data_dir).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise _build_directory_error(data_dir, error) from error


def _build_directory_error(data_dir: Path, error: OSError) -> DirectoryError:
    return DirectoryError(f"Cannot use {data_dir} ({error.strerror}). Set DATA_DIR to a directory that you own.")


def get_socket_directory(data_dir: Path) -> Path:
    """Return the private socket directory: inside `data_dir` if that path is valid for sockets, else under /tmp."""
    preferred_dir = data_dir.resolve() / "run"
    if SOCKET_DIRECTORY_PATTERN.fullmatch(str(preferred_dir)):
        return preferred_dir
    # TMPDIR is ignored, because every command must find the same directory regardless of its environment.
    fallback_dir = Path("/tmp", f"{APP_NAME}-{hashlib.sha256(bytes(preferred_dir)).hexdigest()[:16]}")
    fallback_dir.mkdir(mode=0o700, exist_ok=True)
    status = fallback_dir.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise DirectoryError(f"{fallback_dir} is not private to this user. Remove it, or choose a shorter DATA_DIR.")
    return fallback_dir


def get_postgres_socket_directory(data_dir: Path) -> Path:
    return get_socket_directory(data_dir) / "pg"


def get_valkey_socket(data_dir: Path) -> Path:
    return get_socket_directory(data_dir) / "valkey.sock"


def get_starter_socket(data_dir: Path) -> Path:
    return get_socket_directory(data_dir) / "starter.sock"


def get_background_socket(data_dir: Path) -> Path:
    """Return the socket of the starter model's second server, which handles all calls except replies."""
    return get_socket_directory(data_dir) / "background.sock"


def get_starter_status_path(data_dir: Path) -> Path:
    """Return the file whose one line says why the starter model is not ready. It is absent once the model is."""
    return data_dir / "starter.status"


def get_or_create_secret_key(data_dir: Path) -> str:
    path = data_dir / "secret_key"
    try:
        if not path.exists():
            create_directories(data_dir)
            _create_file_if_absent(path, secrets.token_urlsafe(50))
        return path.read_text().strip()
    except OSError as error:
        raise _build_directory_error(data_dir, error) from error


def replace_secret_key(data_dir: Path, key: str) -> None:
    temporary_path = data_dir / "secret_key.new"
    temporary_path.unlink(missing_ok=True)
    _create_file_if_absent(temporary_path, key)
    temporary_path.replace(data_dir / "secret_key")


def _create_file_if_absent(path: Path, text: str) -> None:
    # link() never replaces a file, so concurrent processes all read the complete text of the first writer.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file:
        temporary_file.write(text)
        temporary_file.flush()
        os.fsync(temporary_file.fileno())
        with suppress(FileExistsError):
            os.link(temporary_file.name, path)
