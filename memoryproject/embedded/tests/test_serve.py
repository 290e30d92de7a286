import runpy
import shutil
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from memoryproject import addresses, paths
from memoryproject.embedded.tests.support import filter_running, list_descendants, reserve_closed_port, suspend_process
from memoryproject.settings import services
from tests.support.client import AccountClient
from tests.support.server import Server, wait_until
from tests.support.standin import StandIn

CHILD_COMMAND_PATTERNS = ["bin/postgres", "valkey-server", "granian", "index@", "model@"]


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    # The worst case for DATA_DIR: mode 0700, too long for a socket path, and with spaces and non-ASCII characters.
    data_dir = tmp_path_factory.mktemp("my data, é " + "x" * 70)
    with StandIn() as model:
        model.set_protocol("openai")
        server = Server(data_dir, model.env)
        yield server
        server.stop()
    shutil.rmtree(paths.get_socket_directory(data_dir))
    shutil.rmtree(data_dir)


@pytest.fixture
def server(shared_server):
    if shared_server.process is None or shared_server.process.poll() is not None:
        shared_server.start()
    wait_until(
        lambda: all(shared_server.find_child(pattern) for pattern in CHILD_COMMAND_PATTERNS),
        explain=shared_server.read_logs,
    )
    return shared_server


@pytest.fixture(scope="module")
def token(shared_server):
    if shared_server.process is None:
        shared_server.start()
    return shared_server.issue_token("ada")


@pytest.fixture
def account(server, token):
    with AccountClient(server.url, token) as client:
        yield client


def get_startup_error(data_dir, env):
    """Start a server that must fail, and return its one-line error."""
    failing_server = Server(data_dir, env).launch()
    assert failing_server.wait() == 1
    *progress, line = failing_server.output.splitlines()
    assert all(progress_line.startswith("Downloading") for progress_line in progress), failing_server.output
    return line


def test_banner_has_setup_link_and_queries_are_not_logged(server):
    assert "/setup/" in server.link
    with urllib.request.urlopen(f"{server.link}?q=private-words") as page:
        assert b"password" in page.read()
    assert "private-words" not in server.read_logs()


def test_only_web_server_listens_on_loopback(server):
    sockets = [connection for process in list_descendants(server) for connection in list_connections(process)]

    listening = {tuple(connection.laddr) for connection in sockets if connection.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", server.port)}
    assert server.data_dir.stat().st_mode & 0o777 == 0o700
    assert server.find_child("bin/postgres").uids().effective != 0


def list_connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess, psutil.AccessDenied:
        return []


def test_starter_model_does_not_run_with_connection(server):
    assert not server.find_child("llama-server")
    assert not paths.get_starter_status_path(server.data_dir).exists()


def test_second_server_on_data_dir_is_rejected(server):
    assert f"(process {server.process.pid}) is already running" in get_startup_error(server.data_dir, {})
    assert server.is_healthy()


def test_port_in_use_gives_one_line_error(server, tmp_path):
    assert f"Port {server.port} is taken" in get_startup_error(tmp_path, {"PORT": server.port})


def test_empty_cache_without_network_gives_one_line_error(tmp_path):
    with reserve_closed_port() as address:
        line = get_startup_error(
            tmp_path, {"CACHE_DIR": tmp_path / "cache", "CONDA_CHANNEL": f"http://{address}/forge"}
        )

    assert line.startswith("Cannot download Postgres and Valkey")
    assert "Check the network" in line


def test_unreachable_database_error_omits_password(tmp_path):
    with reserve_closed_port() as address:
        line = get_startup_error(tmp_path, {"DATABASE_URL": f"postgres://ada:hunter2@{address}/chats"})

    assert "Cannot reach the database that DATABASE_URL names" in line
    assert "hunter2" not in line


def test_doctor_passes_on_running_server(server):
    wait_until(lambda: not server.find_child("fetch_embedder"), 600, server.read_logs)

    # Just after a start, the workers may not be up yet.
    wait_until(lambda: server.manage("doctor").returncode == 0, explain=lambda: server.manage("doctor").stdout)


def test_request_during_postgres_restart_succeeds(server):
    assert server.is_healthy()
    log, postgres = server.data_dir / "logs" / "web.log", server.find_child("bin/postgres")

    with ThreadPoolExecutor() as executor:
        with suspend_process(psutil.Process(server.process.pid)):
            backends = postgres.children()
            postgres.kill()
            wait_until(lambda: not filter_running(backends))
            health_check = executor.submit(server.is_healthy)
            wait_until(lambda: "reconnection attempt" in log.read_text(), explain=server.read_logs)

        assert health_check.result()
    assert "Postgres ended with signal 9" in server.output


def test_chat_survives_valkey_outage_and_killed_processes_restart(server, account):
    killed_processes = {pattern: server.find_child(pattern) for pattern in CHILD_COMMAND_PATTERNS[1:]}
    web_workers = killed_processes["granian"].children()

    with suspend_process(psutil.Process(server.process.pid)):
        with suspend_process(killed_processes["valkey-server"]):
            assert account.send_in_new_chat("The queue hangs, said the heron.")["status"] == "complete"
            killed_processes["valkey-server"].kill()
        assert account.send_in_new_chat("The queue is gone, said the otter.")["status"] == "complete"
        assert account.search_texts("heron otter") == []
        for process in killed_processes.values():
            process.kill()

    wait_until(
        lambda: all(
            server.find_child(pattern) not in (None, previous) for pattern, previous in killed_processes.items()
        )
    )
    wait_until(server.is_healthy, explain=server.read_logs)
    assert web_workers
    assert not filter_running(web_workers)
    wait_until(
        lambda: len([text for text in account.search_texts("heron otter") if "queue" in text]) == 2,
        explain=server.read_logs,
    )


def test_sigkill_leaves_no_processes_and_restart_keeps_data(server, account):
    previous = list_descendants(server)

    server.stop(signal.SIGKILL)
    server.start()

    assert not filter_running(previous)
    assert account.call("GET", "/api/tokens")["results"]


def test_sigint_stops_all_processes_and_commands_report_it(server):
    processes = list_descendants(server)

    assert server.stop(signal.SIGINT) == 0

    assert not filter_running(processes)
    assert (server.data_dir / "logs" / "postgres.log").read_text().endswith("database system is shut down\n")
    result = server.manage("issue_token", "ada")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "No server is running" in line


def test_backup_of_stopped_server_ignores_reused_pid_in_lock_file(shared_server, token, tmp_path):
    shared_server.stop()
    with psutil.Popen(["sleep", "600"]) as unrelated_process:
        try:
            (shared_server.data_dir / "postgres" / "postmaster.pid").write_text(f"{unrelated_process.pid}\n")
            result = shared_server.manage("backup", tmp_path)
            assert unrelated_process.poll() is None
        finally:
            unrelated_process.kill()

    assert "Accounts: 1." in result.stdout, result.stderr
    assert not (shared_server.data_dir / "postgres" / "postmaster.pid").exists()


def test_wildcard_bind_allows_local_addresses(monkeypatch):
    monkeypatch.setenv("BIND", "0.0.0.0")
    monkeypatch.delenv("ALLOWED_HOSTS", raising=False)

    hosts = runpy.run_path(services.__file__)["ALLOWED_HOSTS"]

    assert {socket.gethostname().lower(), "127.0.0.1", *addresses.list_reachable_hosts("0.0.0.0")} <= set(hosts)
    assert "*" not in hosts
