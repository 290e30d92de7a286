"""Read-only diagnostics of an installation. Each check returns a summary or raises `CheckError`."""

import http.client
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from asgiref.sync import async_to_sync
from celery import current_app
from django.conf import settings
from django.core.files.storage import default_storage
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from kombu.exceptions import OperationalError

from memoryproject.core.jobs.registry import load_job_types
from memoryproject.core.outages import DiskFullError, find_full_directory
from memoryproject.embedded import application, locks, tasks
from memoryproject.embedded.backup import iterate_upload_names
from memoryproject.llm import routing
from memoryproject.llm.catalog import Role
from memoryproject.llm.errors import ModelError
from memoryproject.llm.providers import load_provider
from memoryproject.search import embedder

MIN_FREE_BYTES = 500_000_000
QUEUE_NAMES = ["index", "model"]
MAX_QUEUE_LENGTH = 1000


class CheckError(Exception):
    """A failed check. The message gives the cause and the next step."""


@dataclass(frozen=True)
class CheckResult:
    subject: str
    status: str
    text: str


@dataclass(frozen=True)
class Check:
    subject: str
    function: Callable[[], str]
    prerequisite: str = ""

    def run(self) -> CheckResult:
        try:
            return CheckResult(self.subject, "ok", self.function())
        except (CheckError, Error, ModelError) as error:
            return CheckResult(self.subject, "WRONG", " ".join(str(error).split()))


def run_checks() -> Iterator[CheckResult]:
    passed_subjects = {""}
    for check in CHECKS:
        if check.prerequisite in passed_subjects:
            result = check.run()
        else:
            result = CheckResult(check.subject, "skipped", f"See “{check.prerequisite}”.")
        if result.status == "ok":
            passed_subjects.add(check.subject)
        yield result


def _check_data_directory() -> str:
    data_dir = settings.DATA_DIR
    if not data_dir.is_dir():
        raise CheckError(f"The directory {data_dir} does not exist. Start the server once, or check DATA_DIR.")
    if full_directory := find_full_directory():
        raise CheckError(f"The disk of {full_directory} is full, so nothing can be saved. Free some space on it.")
    if (free_bytes := shutil.disk_usage(data_dir).free) < MIN_FREE_BYTES:
        raise CheckError(
            f"The disk of {data_dir} has {free_bytes / 1e6:.0f} MB left. Free some space before it fills up."
        )
    for path in [data_dir / name for name in ["secret_key", "uploads", "run"]]:
        if path.exists() and path.stat().st_mode & 0o077 and data_dir.stat().st_mode & 0o011:
            raise CheckError(f"Other accounts can read {path}. Run: chmod go-rwx '{path}'")
    return f"{data_dir}, with {free_bytes / 1e9:,.1f} GB free."


def _check_settings() -> str:
    if settings.DEBUG:
        raise CheckError("DEBUG is on, so error pages show settings and what people wrote. Unset it.")
    return f"Answers to {', '.join(settings.ALLOWED_HOSTS)}."


def _check_database() -> str:
    with connection.cursor() as cursor:
        [(version, encoding, vector_version, free_count)] = cursor.execute("""
            SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('server_encoding'),
                (SELECT coalesce(installed_version, default_version) FROM pg_available_extensions
                    WHERE name = 'vector'),
                current_setting('max_connections')::int - (SELECT sum(numbackends) FROM pg_stat_database)
        """)
    if encoding != "UTF8":
        raise CheckError(f"Its encoding is {encoding}. Set DATABASE_URL to a database with ENCODING 'UTF8'.")
    if not vector_version or [int(part) for part in vector_version.split(".")[:2]] < [0, 8]:
        raise CheckError("It lacks pgvector 0.8 or newer. Install that, and run CREATE or ALTER EXTENSION vector.")
    if free_count < 5:
        raise CheckError(f"It has {free_count} connections left. Raise max_connections, or lower DATABASE_POOL_SIZE.")
    return f"Postgres {version} with pgvector {vector_version}, and room for {free_count} more connections."


def _check_migrations() -> str:
    executor = MigrationExecutor(connection)
    if plan := executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise CheckError(f"{plan[0][0]} is not applied. Restart the server, or run the command `migrate`.")
    return "Up to date."


def _check_web_server() -> str:
    if not settings.DATABASE_URL and not locks.is_in_use(settings.DATA_DIR):
        raise CheckError("It is not running. Start the server.")
    host = application.LOOPBACK_BY_WILDCARD.get(settings.BIND, settings.BIND)
    status = application.get_health_status(http.client.HTTPConnection(host, settings.PORT, timeout=10))
    if status == DiskFullError.status:
        raise CheckError("It reports a full disk, its own or the database's. Free some space.")
    if status is None or status >= 500:
        raise CheckError(
            f"It gives no healthy answer on port {settings.PORT}. See {_describe_log('web')}, or check PORT."
        )
    return f"Answers on port {settings.PORT}."


def _check_broker() -> str:
    try:
        with current_app.connection_for_read() as broker:
            client = broker.ensure_connection(max_retries=0).default_channel.client
            queue_lengths = {name: client.llen(name) for name in QUEUE_NAMES}
    except OperationalError, KeyError, ValueError:
        next_step = f"Start the server, or see {_describe_log('valkey')}"
        if settings.REDIS_URL:
            next_step = "Start it, or check REDIS_URL"
        raise CheckError(f"It does not answer, so chat works but nothing new is remembered. {next_step}.") from None
    for name, count in queue_lengths.items():
        if count > MAX_QUEUE_LENGTH:
            raise CheckError(f"{count:,} tasks wait in `{name}`. Run more workers for it: see docs/scaling.md.")
    return f"{sum(queue_lengths.values())} tasks wait."


def _check_workers() -> str:
    # Without `limit`, inspect always waits for the full timeout, and the first replies usually suffice.
    for limit in (len(QUEUE_NAMES), None):
        workers = current_app.control.inspect(timeout=2, limit=limit).active_queues() or {}
        served_queues = {queue["name"] for queues in workers.values() for queue in queues}
        if not (unserved_queues := [name for name in QUEUE_NAMES if name not in served_queues]):
            return "Each queue has one that answers."
    name = unserved_queues[0]
    raise CheckError(f"No worker of the queue `{name}` answers within 2 s. Start one, or see {_describe_log(name)}.")


def _check_periodic_poll() -> str:
    with current_app.connection_for_read() as broker:
        if not broker.default_channel.client.exists(tasks.HEARTBEAT_KEY):
            raise CheckError(
                f"None has run for {tasks.HEARTBEAT_TTL_SECONDS} s, so missed work stays undone. "
                f"Start beat and a worker of the queue `index`, or see {_describe_log('index')}."
            )
    return "It ran in the last minute."


def _check_models() -> str:
    routes = routing.load_routes()
    for model in {model.server: model for model in map(routes.get_model, Role.values)}.values():
        if model.server.is_starter and (status := routing.read_starter_status()):
            raise CheckError(f"The starter model is not ready. {status}")
        async_to_sync(load_provider(model.server).list_models)(model.server)
    return f"Text goes to {routing.describe_hosts()}."


def _check_embedder() -> str:
    if not settings.RECALL_EMBEDDER:
        return "Switched off, so search goes by words alone."
    if not embedder.is_ready():
        raise CheckError("It is missing, so search goes by words alone. Run the command `fetch_embedder`.")
    if not embedder.load_embedder():
        raise CheckError(f"It does not load. Delete {embedder.get_model_directory()} and restart.")
    return f"{settings.RECALL_EMBEDDER} loads."


def _check_stuck_jobs() -> str:
    stuck_counts = {job_type.title: job_type.get_stuck().count() for job_type in load_job_types().values()}
    if stuck := [f"{title}: {count:,}" for title, count in stuck_counts.items() if count]:
        raise CheckError(f"Work is stuck ({', '.join(stuck)}). Fix the problems above, then retry it in the admin.")
    return "No work is stuck."


def _check_uploads() -> str:
    names = set(iterate_upload_names())
    if missing_count := sum(not default_storage.exists(name) for name in names):
        raise CheckError(f"{missing_count:,} are missing from {settings.MEDIA_ROOT}. Copy them from a backup.")
    return f"All {len(names):,} are there."


def _describe_log(name: str) -> str:
    path = settings.DATA_DIR / "logs" / f"{name}.log"
    return str(path) if path.exists() else "its log"


CHECKS = [
    Check("Data folder", _check_data_directory),
    Check("Settings", _check_settings),
    Check("Database", _check_database),
    Check("Tables", _check_migrations, prerequisite="Database"),
    Check("Web server", _check_web_server),
    Check("Queue", _check_broker),
    Check("Workers", _check_workers, prerequisite="Queue"),
    Check("Sweep", _check_periodic_poll, prerequisite="Queue"),
    Check("Models", _check_models, prerequisite="Tables"),
    Check("Embedder", _check_embedder),
    Check("Background", _check_stuck_jobs, prerequisite="Tables"),
    Check("Uploads", _check_uploads, prerequisite="Tables"),
]
