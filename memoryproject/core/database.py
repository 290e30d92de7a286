import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from asgiref.sync import sync_to_async
from django.core.exceptions import ObjectDoesNotExist
from django.db import connection
from django.db.models import Model, QuerySet

from .errors import NotFoundError
from .limiter import ConcurrencyLimiter

# Leaves pooled connections for page requests when hundreds of streams query at once.
_database_call_limiter = ConcurrencyLimiter(4)
_account_queues: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, int], asyncio.Lock] = WeakValueDictionary()
_thread_state = threading.local()


def release_connection() -> None:
    """Return this thread's connection to the pool, unless a transaction is open. The next query takes a new one."""
    if not connection.in_atomic_block:
        connection.close()
        _release_semaphore()


@contextmanager
def hold_with_connection(semaphore: threading.Semaphore) -> Iterator[None]:
    """Release the acquired `semaphore` when the block exits, or earlier if the thread returns its connection.

    A view returns its connection before it waits for a model, and from then on does not count against a quota.
    """
    _thread_state.semaphore = semaphore
    try:
        yield
    finally:
        _release_semaphore()


def _release_semaphore() -> None:
    if semaphore := vars(_thread_state).pop("semaphore", None):
        semaphore.release()


def is_pool_busy() -> bool:
    """Return whether more than half of this process's pooled connections are in use or requested."""
    stats = connection.pool.get_stats()  # type: ignore[attr-defined]
    demand_count = stats["pool_size"] - stats["pool_available"] + stats["requests_waiting"]
    return demand_count > stats["pool_max"] / 2


def bypass_connection_pool() -> None:
    """Make this thread's future connections bypass the pool."""
    options = {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
    connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}


def call_and_release_connection[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    try:
        return function(*args, **kwargs)
    finally:
        release_connection()


async def run_database_call[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function` in a thread and release its connection, so that a long stream does not exhaust the pool."""
    async with _database_call_limiter.hold_slot():
        return await sync_to_async(lambda: call_and_release_connection(function, *args, **kwargs))()


def get_account_write_lock(owner_id: int) -> asyncio.Lock:
    """Return a lock for `run_database_call` writes, so that an account's blocked calls use one connection."""
    return _account_queues.setdefault((asyncio.get_running_loop(), owner_id), asyncio.Lock())


def refresh_or_raise[Row: Model](row: Row, error_message: str, queryset: QuerySet[Row] | None = None) -> Row:
    """Reload `row`, as needed after a lock wait. Raise `NotFoundError` with `error_message` if it was deleted."""
    try:
        row.refresh_from_db(from_queryset=queryset)
    except ObjectDoesNotExist:
        raise NotFoundError(error_message) from None
    return row
