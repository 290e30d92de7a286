"""Syntax highlighting of fenced code.

Pygments runs in a subprocess, which starts on first use. It has no timeout, and one of its regex matches can hold the
GIL for seconds, for example on a long run of spaces in C.
"""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from . import highlighting_worker

# A loaded lexer stays in memory, so only these of Pygments' 600 are allowed.
LANGUAGES = frozenset(
    """
    bash bat c c# c++ clojure cmake console cpp cs csharp css dart diff docker dockerfile elixir erlang fish gdscript
    glsl go golang graphql groovy haskell hcl html ini java javascript jinja js json jsx julia kotlin latex lisp
    lua make makefile markdown matlab md mysql nginx nix objective-c ocaml perl php postgresql powershell protobuf ps1
    py python python3 r rb rs ruby rust scala scss sh shell solidity sql swift terraform tex toml ts tsx typescript vue
    xml yaml yml zig zsh
    """.split()  # noqa: SIM905
)
WORKER_WAIT_TIMEOUT_SECONDS = 2

_FENCE_PATTERN = re.compile(r"(?:```|~~~)[ \t]*([\w+#-]+)")
_worker_lock = threading.Lock()


def has_highlightable_code(markdown: str) -> bool:
    return any(language.lower() in LANGUAGES for language in _FENCE_PATTERN.findall(markdown))


def highlight_blocks(blocks: list[tuple[str, str]], cpu_seconds: float) -> list[str]:
    """Return the HTML of each (language, code) block, highlighted until `cpu_seconds` are used up.

    The result omits the trailing blocks if the worker is killed, and all blocks if it stays busy or cannot start.
    """
    if not blocks or not cpu_seconds or not _worker_lock.acquire(timeout=WORKER_WAIT_TIMEOUT_SECONDS):
        return []
    try:
        return list(_call_worker(blocks, cpu_seconds))
    except OSError:
        return []
    finally:
        _worker_lock.release()


def _call_worker(blocks: list[tuple[str, str]], cpu_seconds: float) -> Iterator[str]:
    worker = _get_worker()
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        print(json.dumps([cpu_seconds, blocks]), file=worker.stdin, flush=True)
    for _ in blocks:
        line = worker.stdout.readline()
        if not line.endswith("\n"):
            # The worker has exited. Reap it, and let the next call start another.
            _get_worker.cache_clear()
            worker.communicate()
            return
        yield json.loads(line)


@cache
def _get_worker() -> subprocess.Popen[str]:
    # Without -P, the modules in this directory would shadow those of the standard library.
    command = [sys.executable, "-P", highlighting_worker.__file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
