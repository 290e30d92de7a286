import select
import shutil
import socket
import subprocess
import sys

import httpx2
import pytest
from django.conf import settings
from django.core.management import call_command

from memoryproject import paths
from memoryproject.embedded import downloads
from memoryproject.embedded.programs import LLAMA_BUNDLE
from memoryproject.embedded.starter import source
from memoryproject.embedded.tests.support import filter_running, reserve_closed_port
from memoryproject.llm.models import Assignment, Connection
from tests.support.server import SMALL_MODEL, Server, wait_until


@pytest.fixture(scope="module")
def network_listener():
    """A listener that replaces every remote endpoint and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(scope="module")
def server(tmp_path_factory, network_listener, empty_tables, django_db_blocker):
    """A server that uses the test suite's Postgres and Valkey as external services."""
    if not (
        LLAMA_BUNDLE.is_installed(settings.CACHE_DIR) and source.find_cached_model(SMALL_MODEL, settings.CACHE_DIR)
    ):
        subprocess.run([sys.executable, "-m", downloads.__name__, "starter", SMALL_MODEL], check=True)
    call_command("fetch_embedder")
    address = f"http://127.0.0.1:{network_listener.getsockname()[1]}"
    offline_environment = dict.fromkeys(["HTTPS_PROXY", "https_proxy", "HF_ENDPOINT", "CONDA_CHANNEL"], address)
    with Server(tmp_path_factory.mktemp("starter"), get_store_environment() | offline_environment) as server:
        server.wait_for_model()
        yield server
    with django_db_blocker.unblock():
        empty_tables()
    shutil.rmtree(paths.get_socket_directory(server.data_dir))
    shutil.rmtree(server.data_dir)


def get_store_environment():
    return {
        "DATABASE_URL": f"postgres://{paths.APP_NAME}@/{paths.APP_NAME}?host={paths.get_postgres_socket_directory(settings.DATA_DIR)}",
        # A separate Redis database, so that this server's tasks do not leak into other tests.
        "REDIS_URL": f"{settings.CELERY_BROKER_URL}?virtual_host=1",
    }


def post_request(server, route, get_socket_path=paths.get_starter_socket, **request):
    transport = httpx2.HTTPTransport(uds=str(get_socket_path(server.data_dir)))
    with httpx2.Client(transport=transport, timeout=120) as client:
        return client.post(f"http://starter{route}", **request)


def request_completion(server, question, max_tokens=1):
    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": max_tokens}
    return post_request(server, "/v1/chat/completions", json=body).json()


def test_converted_model_answers_correctly_and_logs_nothing(server):
    reply = request_completion(server, "What is the capital of France?", max_tokens=12)
    error_response = post_request(server, "/v1/chat/completions", content=b'{"messages": "France')

    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert "France" in error_response.text
    assert "France" not in server.read_logs()
    assert not paths.get_starter_status_path(server.data_dir).exists()


def test_prompt_cache_survives_other_requests(server):
    story = "Ada walked to the mill and counted the sacks of flour. " * 3
    prompt_token_count = request_completion(server, story)["usage"]["prompt_tokens"]
    request_completion(server, "Name a colour.")

    assert request_completion(server, story + "Why?")["timings"]["cache_n"] > prompt_token_count - 10


def test_reply_is_not_blocked_by_background_request(server):
    address = paths.get_background_socket(server.data_dir)
    wait_until(
        lambda: address.exists() and post_request(server, "/tokenize", paths.get_background_socket, json={}).is_success
    )
    long_request = {"prompt": "Once", "n_predict": 4000, "ignore_eos": True, "stream": True}

    with (
        httpx2.Client(transport=httpx2.HTTPTransport(uds=str(address)), timeout=120) as client,
        client.stream("POST", "http://starter/completion", json=long_request) as response,
    ):
        lines = response.iter_lines()
        assert '"stop":false' in next(lines)
        assert request_completion(server, "Hello")["choices"]
        # The long request still occupies the background server.
        with pytest.raises(httpx2.ReadTimeout):
            client.post("http://starter/completion", json={"prompt": "Hi", "n_predict": 1}, timeout=0.5)


def test_killed_model_server_restarts(server):
    server.find_child("starter.sock").kill()

    wait_until(lambda: server.output.count("The local model is ready") == 2, explain=server.read_logs)

    assert request_completion(server, "Hello")["choices"]


def test_warm_start_uses_no_network(server, network_listener):
    wait_until((server.data_dir / "logs" / "download-embedder.log").exists)
    wait_until(lambda: not server.find_child("fetch_embedder"), explain=server.read_logs)

    assert not select.select([network_listener], [], [], 0)[0]


def test_model_stops_when_connection_is_assigned(server, django_db_blocker):
    # Not `db`, since pytest-django would run this test apart from the others, on a second server.
    llama_processes = [
        wait_until(lambda name=name: server.find_child(name)) for name in ["starter.sock", "background.sock"]
    ]

    with reserve_closed_port() as address, django_db_blocker.unblock():
        connection = Connection.objects.create(name="Mine", kind="compatible", url=f"http://{address}/v1")
        Assignment.objects.create(role="chat", model=connection.models.create(name="big", context_tokens=8000))
        server.wait_for_output(f"Text goes to {address}")

    wait_until(lambda: not filter_running(llama_processes))


def test_pages_are_served_while_model_download_fails(server, tmp_path, django_db_blocker):
    # `server` has installed llama.cpp. The download hangs on a port that accepts and never answers.
    server.stop()
    with django_db_blocker.unblock():
        Connection.objects.all().delete()
    with socket.create_server(("127.0.0.1", 0)) as silent_listener:
        hub_url = f"http://127.0.0.1:{silent_listener.getsockname()[1]}"
        hub_environment = {"LOCAL_MODEL": "some/model", "HF_ENDPOINT": hub_url, "HF_TOKEN": "none"}
        with Server(tmp_path, get_store_environment() | hub_environment) as waiting_server:
            status_path = paths.get_starter_status_path(tmp_path)
            wait_until(lambda: status_path.read_text() == "Downloading some/model\n", explain=waiting_server.read_logs)
            assert waiting_server.is_healthy()

            silent_listener.close()

            wait_until(
                lambda: "Hugging Face does not answer" in status_path.read_text(), explain=waiting_server.read_logs
            )
            assert waiting_server.is_healthy()
