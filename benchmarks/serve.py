"""Warm start, idle memory and the starter model's speed: python -m benchmarks.serve"""

import os
import socket
import statistics
import tempfile
import time
from json import dumps
from pathlib import Path
from typing import Any

import httpx2

from memoryproject import paths
from tests.support.server import Server, wait_until

ROUTE = "/v1/chat/completions"


def build_request(subject: str, sentence_count: int, max_tokens: int) -> dict[str, Any]:
    text = " ".join(f"On day {day} {subject} walked to the mill and counted sacks." for day in range(sentence_count))
    return {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, "ignore_eos": True}


def request_timings(socket_path: Path, body: dict[str, Any]) -> dict[str, Any]:
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(socket_path)), timeout=300) as client:
        return client.post(f"http://starter{ROUTE}", json=body).raise_for_status().json()["timings"]


def send_and_disconnect(socket_path: Path, body: dict[str, Any], delay_seconds: float) -> None:
    content = dumps(body | {"stream": True, "return_progress": True})
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(socket_path))
        client.sendall(f"POST {ROUTE} HTTP/1.1\r\nContent-Length: {len(content)}\r\n\r\n{content}".encode())
        time.sleep(delay_seconds)


def measure_starts(server: Server) -> None:
    durations = []
    for _ in range(5):
        start_time = time.monotonic()
        server.launch()
        wait_until(server.is_healthy)
        durations.append(time.monotonic() - start_time)
        server.stop()
    print(f"Warm start to /healthz: median {statistics.median(durations):.1f} s, worst {max(durations):.1f} s")


def measure_memory(server: Server) -> None:
    time.sleep(20)
    server_mb, model_mb = server.measure_memory_mb(), server.measure_memory_mb(starter_model=True)
    print(f"Idle memory (PSS): {server_mb:.0f} MB, and {model_mb:.0f} MB for the model")


def measure_model(data_dir: Path) -> None:
    socket_path = paths.get_starter_socket(data_dir)
    timings = request_timings(socket_path, build_request("Ada", 55, 32))
    print(
        f"After a prompt of {timings['prompt_n']} tokens: read {timings['prompt_per_second']:.0f} tokens/s, "
        f"wrote {timings['predicted_per_second']:.0f} tokens/s"
    )
    wait_durations = []
    for turn in range(1, 7):
        send_and_disconnect(
            paths.get_background_socket(data_dir), build_request(f"worker {turn}", 60, 100), 1 + turn / 7
        )
        start_time = time.monotonic()
        timings = request_timings(socket_path, build_request("Ada", 55 + turn, 1))
        wait_durations.append(time.monotonic() - start_time - timings["prompt_ms"] / 1000)
    print(
        f"A reply that interrupts other work waits: median {statistics.median(wait_durations):.2f} s, "
        f"worst {max(wait_durations):.2f} s, with {timings['cache_n']} tokens still cached"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        server = Server(directory, {"LOCAL_MODEL": ""})
        with server:
            server.wait_for_model()
            server.manage("fetch_embedder")
        measure_starts(server)
        with server:
            server.wait_for_model()
            measure_memory(server)
            measure_model(Path(directory))
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
