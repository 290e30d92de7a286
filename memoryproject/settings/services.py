"""The listening address, and the locations of the database, the broker and the starter model."""

import os
import socket
from contextlib import suppress
from typing import Any

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from memoryproject import addresses, paths


def _read_positive_integer(name: str, default: int, max_value: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or not 1 <= int(text) <= max_value:
        raise SystemExit(f"{name} must be a number from 1 to {max_value}, not {text!r}.")
    return int(text)


DATA_DIR = paths.get_data_directory()
CACHE_DIR = paths.get_cache_directory()
SECRET_KEY = os.environ.get("SECRET_KEY") or paths.get_or_create_secret_key(DATA_DIR)

PORT = _read_positive_integer("PORT", 8000, 65535)
BIND = os.environ.get("BIND", "").strip() or "127.0.0.1"


def _list_allowed_hosts() -> list[str]:
    if configured_hosts := os.environ.get("ALLOWED_HOSTS", "").replace(",", " ").split():
        return configured_hosts
    hosts = ["localhost", "127.0.0.1", "[::1]"]
    if BIND not in {*hosts, "::1"}:
        hostname = socket.gethostname().lower()
        hosts += [hostname, f"{hostname.removesuffix('.local')}.local", *addresses.list_reachable_hosts(BIND)]
    return hosts


ALLOWED_HOSTS = _list_allowed_hosts()

DATABASE_URL = os.environ.get("DATABASE_URL", "")
REDIS_URL = os.environ.get("REDIS_URL", "")


def _get_connection_parameters() -> dict[str, Any]:
    if not DATABASE_URL:
        host = str(paths.get_postgres_socket_directory(DATA_DIR))
        return {"dbname": paths.APP_NAME, "user": paths.APP_NAME, "host": host, "port": 5432}
    # psycopg's own error is suppressed because it may quote the password.
    with suppress(ProgrammingError):
        if (parameters := conninfo_to_dict(DATABASE_URL)).get("dbname"):
            return parameters
    raise SystemExit("DATABASE_URL must look like postgres://user:password@host:5432/database.")


def _build_database_settings() -> dict[str, Any]:
    options = {"connect_timeout": 5, **_get_connection_parameters()}
    connection_settings = {key.upper(): options.pop(key, "") for key in ["user", "password", "host", "port"]}
    connection_settings["NAME"] = options.pop("dbname")
    pool = {
        "min_size": 1,
        "max_size": _read_positive_integer("DATABASE_POOL_SIZE", 10, 1000),
        "timeout": 15,
        "max_idle": 120,
        # The retry delay is unbounded, so stop early to let the first request after an outage reconnect immediately.
        "reconnect_timeout": 2,
        # Otherwise nothing would reconnect for a request that is already waiting.
        "reconnect_failed": lambda pool: pool.get_stats()["requests_waiting"] and pool.check(),
    }
    return {**connection_settings, "ENGINE": "memoryproject.embedded.pool", "OPTIONS": {**options, "pool": pool}}


DATABASES = {"default": _build_database_settings()}
CELERY_BROKER_URL = REDIS_URL or f"redis+socket://{paths.get_valkey_socket(DATA_DIR)}"

BACKGROUND_MODEL_CALLS = _read_positive_integer("BACKGROUND_MODEL_CALLS", 4, 1000)

STARTER_SOCKET = paths.get_starter_socket(DATA_DIR)
STARTER_CONTEXT_TOKENS = _read_positive_integer("STARTER_CONTEXT_TOKENS", 4096, 1_048_576)
STARTER_THREADS = _read_positive_integer("STARTER_THREADS", 0, 1024) if os.environ.get("STARTER_THREADS") else None
LOCAL_MODEL = os.environ.get("LOCAL_MODEL", "").strip()
