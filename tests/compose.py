"""Runs the commands of docker-compose.yml and the Dockerfile without Docker: python -m tests.compose

Two web servers and two of each worker share a Postgres and a Redis on loopback, and run from a copy of the
files that .dockerignore includes in the image.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import yaml

from memoryproject import paths
from memoryproject.embedded.console import Console
from memoryproject.embedded.downloads import install_stores
from memoryproject.embedded.process import ManagedProcess
from tests.support.client import AccountClient
from tests.support.server import ROOT, Server, find_free_port, wait_until
from tests.support.standin import StandIn

# Postgres does not run as root.
NON_ROOT_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
FACT = "My cat is called Miso and she is afraid of the vacuum cleaner."


class Cluster(ExitStack):
    def __init__(self, directory, model):
        super().__init__()
        self.directory, self.password = directory, secrets.token_hex(8)
        self.ports = {"postgres": find_free_port(), "redis": find_free_port()}
        text = json.dumps(yaml.safe_load((ROOT / "docker-compose.yml").read_text()))
        text = re.sub(r"\$\{STORE_PASSWORD[^}]*}", self.password, text)
        self.services = json.loads(re.sub(r"\$\{\w+:-([^}]*)}", r"\1", text).replace("$$", "$"))["services"]
        dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
        self.services["web"]["command"] = json.loads(re.search(r"^CMD (.*)", dockerfile, re.M)[1])
        stores = install_stores(directory / "data", Console(), None)
        path = os.pathsep.join([str(Path(sys.executable).parent), str(stores), os.environ["PATH"]])
        local_paths = {
            "PATH": path,
            "HOME": str(directory),
            "DATA_DIR": str(directory / "data"),
            "CACHE_DIR": str(directory / "cache"),
        }
        self.env = Server(directory).env | model.env | self.services["web"]["environment"] | local_paths
        self.env |= {"PORT": str(find_free_port()), "MEMORY_DEADLINE_SECONDS": "60", "OPENBLAS_NUM_THREADS": "1"}
        self.env["DATABASE_URL"] = self.env["DATABASE_URL"].replace("@postgres", f"@127.0.0.1:{self.ports['postgres']}")
        self.env["REDIS_URL"] = self.env["REDIS_URL"].replace("@redis", f"@127.0.0.1:{self.ports['redis']}")

    def build_process_options(self, program="", **env):
        user_options = NON_ROOT_USER if program in ("initdb", "postgres") else {}
        return {"cwd": self.directory / "app", "env": self.env | env, **user_options}

    def split_command(self, command, port=0):
        """Return `command` as a list of arguments, with the container's address replaced by loopback and `port`."""
        arguments = shlex.split(command) if isinstance(command, str) else command
        return [{"0.0.0.0": "127.0.0.1", "8000": str(port)}.get(argument, argument) for argument in arguments]

    def run(self, command, **env):
        arguments = self.split_command(command)
        result = subprocess.run(
            arguments, capture_output=True, text=True, **self.build_process_options(arguments[0], **env)
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, name, *extra_arguments, port=0):
        command = [*self.split_command(self.services[name]["command"], port), *extra_arguments]
        if not shutil.which(command[0], path=self.env["PATH"]):
            command[0] = command[0].replace("redis", "valkey")
        log = self.directory / "logs" / f"{name}-{secrets.token_hex(2)}.log"
        child = ManagedProcess(
            name,
            command,
            log,
            signal.SIGINT if name == "postgres" else signal.SIGTERM,
            options=self.build_process_options(name),
        )
        self.callback(child.stop)
        child.start()
        return child

    def is_healthy(self, name, port_or_host=""):
        """Run the health check of the service `name`, and return whether it passed."""
        healthcheck = self.services[name]["healthcheck"]["test"]
        if isinstance(healthcheck, str):
            cli = "redis-cli" if shutil.which("redis-cli") else "valkey-cli"
            healthcheck = ["CMD", "sh", "-c", healthcheck.replace("redis-cli", f"{cli} -p {self.ports['redis']}")]
        options = self.build_process_options(PGPORT=str(self.ports["postgres"]), REDISCLI_AUTH=self.password)
        arguments = [
            argument.replace(":8000", f":{port_or_host}").replace("$(hostname)", str(port_or_host))
            for argument in healthcheck[1:]
        ]
        return subprocess.run(arguments, capture_output=True, **options).returncode == 0

    def read_logs(self):
        return "\n".join(f"{file.name}:\n{file.read_text()}" for file in self.directory.glob("logs/*"))


def build_image(directory):
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source, target = ROOT / line[1:], directory / "app" / line[1:]
            target.parent.mkdir(exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("tests", "__pycache__"))
            else:
                shutil.copy(source, target)
    (directory / "cache").mkdir()
    (directory / "cache" / "programs").symlink_to(paths.get_cache_directory() / "programs")
    if NON_ROOT_USER:
        os.chown(directory, NON_ROOT_USER["user"], NON_ROOT_USER["group"])


def start_stores(cluster):
    directory, settings = cluster.directory, cluster.services["postgres"]["environment"]
    (directory / "password").write_text(cluster.password)
    login = f"--username {settings['POSTGRES_USER']} --pwfile {directory}/password --auth scram-sha-256"
    cluster.run(f"initdb -D {directory}/postgres {login} {settings['POSTGRES_INITDB_ARGS']}")
    cluster.start(
        "postgres", "-D", directory / "postgres", "-h", "127.0.0.1", "-p", str(cluster.ports["postgres"]), "-k", ""
    )
    cluster.start("redis", "--bind", "127.0.0.1", "--port", str(cluster.ports["redis"]))
    wait_until(lambda: cluster.is_healthy("postgres") and cluster.is_healthy("redis"), explain=cluster.read_logs)
    execute_sql(cluster, "postgres", "CREATE DATABASE memoryproject")


def execute_sql(cluster, database, statement):
    cluster.run(["psql", f"{cluster.env['DATABASE_URL'].rpartition('/')[0]}/{database}", "-c", statement])


def exercise_both_servers(first_client, second_client, model):
    first_client.send_in_new_chat(FACT)
    second_client.wait_until_indexed()
    assert second_client.send_in_new_chat("What is my cat called?")["remembered"]
    example = first_client.call("POST", "/api/characters/example")
    assert second_client.get(f"/api/characters/{example['id']}/card.png").content.startswith(b"\x89PNG")

    chat = f"/api/conversations/{first_client.call('POST', '/api/conversations', json={})['id']}"
    body = {"content": "Go on for ever.", "stream": True}
    with (
        model.pause_response(after_words=2, prompt_contains="for ever") as pause,
        first_client.stream("POST", f"{chat}/messages", json=body),
    ):
        pause.wait()
        second_client.call("POST", f"{chat}/stop")
        pause.wait_for_disconnect()
    wait_until(lambda: any(request.schema_name == "Title" for request in model.requests))


def move_database(cluster):
    """Restore a backup into a database whose owner is not a superuser, as on a hosted Postgres."""
    cluster.run(f"python manage.py backup {cluster.directory}/backup.zip")
    execute_sql(cluster, "postgres", f"CREATE ROLE tenant LOGIN PASSWORD '{cluster.password}'")
    execute_sql(cluster, "postgres", "CREATE DATABASE moved OWNER tenant")
    execute_sql(cluster, "moved", "CREATE EXTENSION vector")
    url = f"postgres://tenant:{cluster.password}@127.0.0.1:{cluster.ports['postgres']}/moved"
    target_env = {"DATABASE_URL": url, "DATA_DIR": str(cluster.directory / "moved")}
    cluster.run(cluster.services["migrate"]["command"], **target_env)
    cluster.run(f"python manage.py restore {cluster.directory}/backup.zip", **target_env)
    assert FACT in cluster.run("python manage.py dumpdata conversations.Version", **target_env)


def main():
    with tempfile.TemporaryDirectory() as directory, StandIn() as model, Cluster(Path(directory), model) as cluster:
        build_image(cluster.directory)
        start_stores(cluster)
        cluster.run(cluster.services["migrate"]["command"])
        ports = [find_free_port(), find_free_port()]
        web_processes = [cluster.start("web", port=port) for port in ports]
        cluster.start("models")
        # In containers, each has a host name of its own.
        hosts = {f"host{n}": name for n, name in enumerate(["beat", *["index-worker", "model-worker"] * 2])}
        for host, name in hosts.items():
            cluster.start(name, "--hostname", f"{'celerybeat' if name == 'beat' else 'celery'}@{host}")
        for port_or_host, name in (dict.fromkeys(ports, "web") | hosts).items():
            wait_until(partial(cluster.is_healthy, name, port_or_host), 120, cluster.read_logs)

        token = cluster.run("python manage.py issue_token ada --create").split()[-1]
        with (
            AccountClient(f"http://127.0.0.1:{ports[0]}", token) as first_client,
            AccountClient(f"http://127.0.0.1:{ports[1]}", token) as second_client,
        ):
            exercise_both_servers(first_client, second_client, model)
            print(cluster.run("python manage.py doctor", PORT=str(ports[0])))
            web_processes[0].stop()
            assert not cluster.is_healthy("web", ports[0])
            assert second_client.send_in_new_chat("Is anyone still there?")["status"] == "complete"
        move_database(cluster)
        assert "Traceback" not in cluster.read_logs() and "/setup/" in cluster.read_logs(), cluster.read_logs()
    print("Two web servers and four workers shared one Postgres and one Redis.")


if __name__ == "__main__":
    main()
