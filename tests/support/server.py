"""A real `manage.py serve`, for tests and benchmarks.

with Server(tmp_path / "data", {"OPENAI_BASE_URL": ..., "OPENAI_MODEL": ...}) as server:
    token = server.issue_token("ada")
    page.goto(server.link)
"""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from memoryproject import paths

from .cluster import copy_migrated_cluster

ROOT = Path(__file__).parents[2]
CHECKOUT_PROGRAM = (sys.executable, ROOT / "manage.py")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A developer's own keys and services must never reach a test's server.
EXCLUDED_VARIABLE_PATTERN = re.compile(
    r"(ANTHROPIC|OPENAI|MEMORY|STARTER|DJANGO|GRANIAN)_.*|(DATABASE|REDIS)_URL"
    r"|LOCAL_MODEL|BIND|ALLOWED_HOSTS|SECRET_KEY|HTTPS|DEBUG|SIGNUP_OPEN"
    # With this set, each server process would recompile the whole project.
    r"|PYTHONDONTWRITEBYTECODE"
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=60, explain=lambda: ""):
    """Poll `condition` and return its first truthy value.

    After `timeout` seconds, fail with the text of `explain()`.
    """
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s. {explain()}"
        time.sleep(0.05)
    return value


class Server:
    """If `env` configures no model connection, SMALL_MODEL replies: call `wait_for_model()` before chatting."""

    def __init__(self, data_dir, env=None, program=CHECKOUT_PROGRAM):
        self.data_dir, self.program = Path(data_dir), program
        inherited = {name: value for name, value in os.environ.items() if not EXCLUDED_VARIABLE_PATTERN.fullmatch(name)}
        overrides = {"DATA_DIR": data_dir, "PORT": find_free_port(), "LOCAL_MODEL": SMALL_MODEL, **(env or {})}
        self.env = inherited | {name: str(value) for name, value in overrides.items()}
        self.port = int(self.env["PORT"])
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self.output = ""

    def __enter__(self):
        """Start with an already migrated database where possible. `start()` leaves that to the server."""
        has_database = "DATABASE_URL" in self.env or (self.data_dir / "postgres").exists()
        if self.program == CHECKOUT_PROGRAM and not has_database:
            copy_migrated_cluster(self.data_dir)
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def launch(self):
        """Start the process without waiting until it is ready."""
        self.output = ""
        self.process = subprocess.Popen(
            [*self.program, "serve"],
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self._read_output, args=[self.process.stdout], daemon=True)
        self._reader.start()
        return self

    def _read_output(self, stream):
        with stream:
            for line in stream:
                self.output += line

    def start(self):
        self.launch()
        try:
            self.wait_for_output("Stop with Ctrl-C", timeout=600)
            wait_until(self.is_healthy, explain=self.read_logs)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Send `signal_number` and return the exit status, or None if the process was never started."""
        if self.process:
            self.process.send_signal(signal_number)
            return self.wait()
        return None

    def wait(self):
        status = self.process.wait(60)
        self._reader.join(10)
        return status

    def wait_for_output(self, text, timeout=60):
        wait_until(lambda: text in self.output or not self._reader.is_alive(), timeout, self.read_logs)
        assert text in self.output, self.read_logs()

    def wait_for_model(self):
        # On the first run, this includes the download.
        self.wait_for_output("The local model is ready", timeout=1200)

    def is_healthy(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"{self.url}/healthz", timeout=30) as response:
            return response.status == 200
        return False

    @property
    def link(self):
        """The URL that the server printed. On a new DATA_DIR it is the setup link for the first account."""
        return re.search(rf"{re.escape(self.url)}/\S*", self.output)[0]

    def manage(self, *arguments, timeout=120):
        command = [*self.program, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=timeout)

    def issue_token(self, name):
        """Return a new API token for the user `name`, creating the user if necessary."""
        result = self.manage("issue_token", name, "--create")
        assert result.returncode == 0, result.stderr
        return result.stdout.split()[-1]

    def find_child(self, pattern):
        """Return the running child process whose command line contains `pattern`, or None."""
        for process in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if pattern in " ".join(process.cmdline()):
                    return process
        return None

    def measure_memory_mb(self, starter_model=False):
        """Return the proportional set size in MB of the starter model, or else of all the other processes."""
        parent = psutil.Process(self.process.pid)
        total_bytes = 0
        for process in [parent, *parent.children(recursive=True)]:
            # Postgres backends and autovacuum workers may exit meanwhile.
            with suppress(psutil.NoSuchProcess):
                if ("llama" in process.name()) == starter_model:
                    total_bytes += process.memory_full_info().pss
        return total_bytes / 1e6

    def connect(self):
        """Open a connection to the embedded database."""
        socket_directory = paths.get_postgres_socket_directory(self.data_dir)
        return psycopg.connect(host=str(socket_directory), user=paths.APP_NAME, dbname=paths.APP_NAME, autocommit=True)

    def query(self, sql):
        with self.connect() as database:
            return database.execute(sql).fetchall()

    def read_logs(self):
        """Return the server's output and the content of its log files."""
        files = sorted(self.data_dir.glob("logs/*"))
        return "\n".join([self.output, *(f"{file.name}:\n{file.read_text(errors='replace')}" for file in files)])
