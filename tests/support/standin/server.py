import json
import re
import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import batched
from pathlib import Path

from . import claude, compatible
from .cache import PromptCache, count_tokens
from .script import HTTP_FAILURES, STREAM_FAILURES, Script

API_KEY = "sk-stand-in-key"


class StandIn(Script):
    """Listens on the loopback `port` or, like the starter model, on the Unix socket `path`."""

    def __init__(self, port=0, path=None):
        super().__init__()
        self.path, self.key = path, API_KEY
        self._server = _UnixServer(str(path), _Handler) if path else _TcpServer(("127.0.0.1", port), _Handler)
        self._server.standin = self
        self.url = "" if path else f"http://127.0.0.1:{self._server.server_address[1]}"

    def reset(self):
        super().reset()
        self.cache = PromptCache()
        self.protocol = "claude"
        self.on_protocol_change = lambda: None
        # Request fields that cause a 400 response.
        self.unknown_fields = set()
        # Replaces the entries that /models returns.
        self.model_entries = None
        # (method, path, headers) of every HTTP request, including rejected ones.
        self.access_log = []

    def set_protocol(self, protocol):
        assert protocol in ("claude", "openai")
        self.protocol = protocol
        self.on_protocol_change()

    @property
    def env(self):
        """The product's environment variables. Retries are disabled, so one queued failure fails one call."""
        if self.protocol == "claude":
            variables = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": API_KEY, "OPENAI_MODEL": ""}
        else:
            variables = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": API_KEY}
            variables["OPENAI_MODEL"] = compatible.MODELS[0]
        return variables | {"MODEL_RETRIES": "0"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.path:
            Path(self.path).unlink()


class _TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024


class _UnixServer(_TcpServer):
    address_family = socket.AF_UNIX


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        self.standin = self.server.standin
        self.disable_nagle_algorithm = not self.standin.path
        super().setup()

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def log_message(self, *_):
        pass

    def check_route_and_key(self, claude_path, openai_path):
        """Select the protocol module. Return True if the path and key are valid, and otherwise send an error."""
        headers = self.request_headers = {name.lower(): value for name, value in self.headers.items()}
        self.standin.access_log.append((self.command, self.path, headers))
        self.api = claude if "anthropic-version" in headers else compatible
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.path.partition("?")[0] != (claude_path if self.api is claude else openai_path):
            return self.send_failure("no_model", "No such route")
        if key != API_KEY and (self.api is claude or key != "none"):
            return self.send_failure("bad_key", f"Incorrect API key provided: {key}")
        return True

    def do_GET(self):
        if self.check_route_and_key("/v1/models", "/v1/models"):
            entries = self.standin.model_entries
            self.send_body(200, {"data": entries} if entries else self.api.build_model_list())

    def do_POST(self):
        start_time = time.perf_counter()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.check_route_and_key("/v1/messages", "/v1/chat/completions"):
            return None
        standin, request = self.standin, self.api.parse_request(body, self.request_headers)
        standin.requests.append(request)
        errors = [*self.api.validate_request(request)]
        errors += [f"Unrecognized request argument: {name}" for name in sorted(standin.unknown_fields & body.keys())]
        if errors:
            return self.send_failure("bad_request", errors[0])
        if self.api is claude and request.model not in claude.MODELS:
            return self.send_failure("no_model")
        if count_tokens(request.text) > self.api.CONTEXT_TOKENS:
            return self.send_failure("too_long")
        failure = standin.pop_failure(request)
        if failure in HTTP_FAILURES:
            # Real servers also quote the request in their errors.
            return self.send_failure(failure, f"{HTTP_FAILURES[failure][2]}: {request.text[-40:]}")
        if failure == "web_page":
            return self.send_body(200, "<html>Sign in</html>", {"Content-Type": "text/html"})
        preamble, tool_calls = standin.pop_tool_calls(request)
        words, finish_cause = self.generate_words(request, failure, preamble)
        request.usage = dict(zip(("input", "cached", "written"), standin.cache.process_request(request), strict=True))
        request.usage["output"] = count_tokens("".join(words))
        request.received_at, request.response_started_at = start_time, time.perf_counter()
        if body.get("stream"):
            return self.send_stream(request, words, finish_cause, tool_calls)
        return self.send_body(200, self.api.build_response(request, "".join(words), finish_cause))

    def generate_words(self, request, failure, preamble):
        """Return the response's words and its finish cause: None, "stop" or the name of a failure."""
        if failure in ("empty", "only_thinking"):
            return [], None if failure == "empty" else "cut_off"
        if failure == "garbage":
            return ["Sure! ", '{"so": ', "[much ", "nonsense"], None
        text, finish_cause = self.standin.pop_text(request) if preamble is None else preamble, failure
        for stop_sequence in request.body.get("stop_sequences") or request.body.get("stop") or []:
            if stop_sequence in text:
                text, finish_cause = text.partition(stop_sequence)[0], failure or "stop"
        max_tokens = request.body.get("max_tokens") or request.body.get("max_completion_tokens")
        if max_tokens and len(encoded_text := text.encode(errors="replace")) > max_tokens * 4:
            text, finish_cause = encoded_text[: max_tokens * 4].decode(errors="ignore"), failure or "cut_off"
        words = re.findall(r"\s*\S+|\s+", text)
        return words[: max(len(words) // 2, 1)] if failure in STREAM_FAILURES else words, finish_cause

    def send_stream(self, request, words, finish_cause, tool_calls):
        pause = self.standin.pop_pause(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_events(*self.api.build_start_events(request, self.standin.redacts_reasoning))
        if request.schema_name and not pause:
            # Nobody watches structured output arrive, and the SDK's cost is per event.
            words = ["".join(batch) for batch in batched(words, 25, strict=False)]
        pause_index = pause.word_index if pause else len(words)
        self.send_words(words[:pause_index])
        if pause:
            self.wait_until_released(pause)
        self.send_words(words[pause_index:])
        if finish_cause == "disconnect":
            raise ConnectionAbortedError
        if finish_cause == "error_event":
            self.send_events(self.api.build_error("overloaded_error", "Overloaded", 529))
        elif finish_cause == "not_json":
            self.send_events("{not json")
        elif finish_cause != "ends_early":
            finish_cause = finish_cause or ("tool_calls" if tool_calls else None)
            self.send_events(*self.api.build_end_events(request, finish_cause, tool_calls))
        self.wfile.write(b"0\r\n\r\n")

    def send_words(self, words):
        for word in words:
            if self.standin.delay:
                time.sleep(self.standin.delay)
            self.send_events(self.api.build_text_event(word))

    def wait_until_released(self, pause):
        pause.reached.set()
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        while not pause.released.wait(0.005):
            if poller.poll(0):
                pause.disconnected.set()
                raise ConnectionAbortedError

    def send_events(self, *events):
        text = ""
        for event in events:
            if self.api is claude:
                text += f"event: {'content_block_delta' if isinstance(event, str) else event['type']}\n"
            text += f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def send_failure(self, failure, message=None):
        status, error_type, default_message = HTTP_FAILURES[failure]
        headers = {"Retry-After": "3600" if failure == "long_rate_limit" else "0"}
        if failure == "redirect":
            headers["Location"] = f"{self.standin.url}/elsewhere"
        self.send_body(status, self.api.build_error(error_type, message or default_message, status), headers)

    def send_body(self, status, body, extra_headers=None):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **(extra_headers or {})}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
