"""An API client that records the duration of each request by route."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from tests.support.client import AccountClient
from tests.support.server import Server

RUN_COUNT, TIME_BUDGET_SECONDS = 20, 5
_ID_PATTERN = re.compile(r"(?<=/)(\d+|[\da-f-]{36})(?=/|$)")


class TimedClient(AccountClient):
    def __init__(self, server: Server, name: str, fixture: dict[str, Any]) -> None:
        super().__init__(server.url, server.issue_token(name))
        self.server, self.name, self.ids = server, name, fixture["ids"]
        self.cookies.update(fixture["cookies"])
        self.durations: dict[str, list[float]] = defaultdict(list)

    def time_once(self, name: str, operation: Callable[[], Any]) -> Any:
        start_time = time.perf_counter()
        result = operation()
        self.durations[name].append(time.perf_counter() - start_time)
        return result

    def time_repeatedly(self, name: str, operation: Callable[[], object], run_count: int = RUN_COUNT) -> None:
        """Warm up once, then time `run_count` runs. Stop early after three runs once TIME_BUDGET_SECONDS is spent."""
        operation()
        durations = self.durations[name]
        while len(durations) < run_count and (len(durations) < 3 or sum(durations) < TIME_BUDGET_SECONDS):
            self.time_once(name, operation)

    def time_request(self, method: str, path: str, label_suffix: str = "", **request: Any) -> Any:
        return self.time_once(
            f"{method} {_ID_PATTERN.sub('ID', path)}{label_suffix}", lambda: self.call(method, path, **request)
        )

    def time_command(self, *arguments: object) -> None:
        result = self.time_once(
            f"command: {arguments[0]}", lambda: self.server.manage(*map(str, arguments), timeout=900)
        )
        if result.returncode:
            print(f"{arguments[0]} ended with status {result.returncode}:\n{result.stdout}{result.stderr}")
