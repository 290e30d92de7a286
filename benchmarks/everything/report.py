import os
import re
import time
from collections.abc import Collection
from statistics import median, quantiles

from drf_spectacular.generators import SchemaGenerator

from tests.support.server import Server

Timings = dict[str, list[float]]
PROCESSES = {"Postgres": "bin/postgres", "web": "granian", "index": "index@", "model": "model@"}


def print_timings(new: Timings, heavy: Timings) -> None:
    print(f"{'milliseconds':64} {'new p95':>8} {'heavy p50':>10} {'heavy p95':>10}")
    for name in sorted(heavy, key=lambda name: -_compute_p95_ms(heavy[name])):
        new_p95 = f"{_compute_p95_ms(new[name]):.0f}" if name in new else "-"
        print(f"{name:64} {new_p95:>8} {1000 * median(heavy[name]):10.0f} {_compute_p95_ms(heavy[name]):10.0f}")
    print(f"{len(heavy)} timed. Load average {os.getloadavg()[0]:.1f}")


def print_query_growth(new: dict[str, int], heavy: dict[str, int]) -> None:
    increases = [f"{name} ({new[name]}, {count})" for name, count in heavy.items() if count > new.get(name, count)]
    print(
        f"Most queries for one read: {max(heavy.values(), default=0)}. More on the heavy account: {increases or 'none'}"
    )


def print_idle_memory(server: Server, phase: str) -> None:
    time.sleep(20)
    megabytes_by_process = {}
    for name, pattern in PROCESSES.items():
        parent = server.find_child(pattern)
        megabytes_by_process[name] = round(
            sum(process.memory_full_info().pss for process in [parent, *parent.children(recursive=True)]) / 1e6
        )
    print(f"Idle memory {phase} (PSS): {server.measure_memory_mb():.0f} MB, of which {megabytes_by_process}")


def print_untimed_routes(timed_routes: Collection[str]) -> None:
    def normalize_route(name: str) -> str:
        return re.sub(r"\{\w+\}|(?<=/memories/)facts", "ID", name.partition(" (")[0].removesuffix("?q="))

    paths = SchemaGenerator().get_schema(public=True)["paths"]
    routes = {normalize_route(f"{method.upper()} {path}") for path, methods in paths.items() for method in methods}
    print(f"API routes that were not timed: {sorted(routes - set(map(normalize_route, timed_routes))) or 'none'}")


def _compute_p95_ms(durations: list[float]) -> float:
    return 1000 * (quantiles(durations, n=20, method="inclusive")[-1] if len(durations) > 1 else durations[0])
