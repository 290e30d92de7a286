"""The web server and worker processes. docker-compose.yml runs the same commands, with a separate beat."""

import http.client
from contextlib import closing
from http import HTTPStatus
from pathlib import Path

from memoryproject.embedded import locks
from memoryproject.embedded.process import ManagedProcess, build_python_process

WORKER_ARGUMENTS = ["celery", "--app", "memoryproject.celery", "--quiet", "worker"]
WORKER_ARGUMENTS += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def build_web_server(bind: str, port: int, log_dir: Path) -> ManagedProcess:
    # The access log is off because paths and query strings contain search terms and the setup key.
    options = ["--interface", "asginl", "--no-ws", "--no-access-log", "--workers-kill-timeout", "3"]
    host = LOOPBACK_BY_WILDCARD.get(bind, bind)
    return build_python_process(
        "The web server",
        ["granian", *options, "--host", bind, "--port", str(port), "memoryproject.asgi:application"],
        log_dir / "web.log",
        before_start=lambda: locks.check_port(bind, port),
        is_ready=lambda: _is_serving(http.client.HTTPConnection(host, port, timeout=30)),
    )


def build_workers(log_dir: Path, model_concurrency: int) -> list[ManagedProcess]:
    # Neither pool forks, which saves one process each. The periodic poll re-enqueues interrupted tasks.
    index_arguments = [*WORKER_ARGUMENTS, "--hostname", "index@%h", "--queues", "index", "--pool", "solo"]
    index_arguments += ["--include", "memoryproject.embedded.beat"]
    model_arguments = [*WORKER_ARGUMENTS, "--hostname", "model@%h", "--queues", "model", "--pool", "threads"]
    model_arguments += ["--concurrency", str(model_concurrency)]
    return [
        build_python_process("The index worker", index_arguments, log_dir / "index.log", niceness=5, grace_seconds=2),
        build_python_process("The model worker", model_arguments, log_dir / "model.log", grace_seconds=2),
    ]


def _is_serving(connection: http.client.HTTPConnection) -> bool:
    # ALLOWED_HOSTS may reject this address, and a server with a full disk must still start, to serve reads.
    status = get_health_status(connection)
    return status is not None and (status < 500 or status == HTTPStatus.INSUFFICIENT_STORAGE)


def get_health_status(connection: http.client.HTTPConnection, path: str = "/healthz") -> int | None:
    """Return the HTTP status of `path`, or None if the server does not respond."""
    with closing(connection):
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except OSError, http.client.HTTPException:
            return None
