"""Fuzz one target in this process. Findings are collected here, because libFuzzer would stop at the first."""

import json
import os
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import atheris
import django

TIMEOUT_SECONDS = 5
INSTRUMENTED_PACKAGES = ["characters", "conversations", "stories", "usermemory", "memoryproject"]

with atheris.instrument_imports(include=INSTRUMENTED_PACKAGES):
    django.setup()
    from django.conf import settings

    from memoryproject.accounts.models import User
    from memoryproject.core.errors import ApplicationError

    from .mutation import Mutator
    from .targets import TARGETS, run_input


class InputTimeout(BaseException):
    pass


def raise_timeout(*_):
    raise InputTimeout


def check_input(data):
    counts["tried"] += 1
    # CPU time, so that a busy machine does not look like a hang.
    signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_SECONDS)
    try:
        run_input(name, owner, data)
    except ApplicationError:
        counts["refused"] += 1
    except (Exception, InputTimeout) as error:
        save_finding(error, data)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    # libFuzzer ends the process without running Python's exit hooks.
    if time.monotonic() > counts["saved"] + 1:
        counts.update(saved=time.monotonic(), cpu=time.process_time() - start_cpu_time)
        counts_path.write_text(json.dumps(counts))
        shutil.rmtree(settings.MEDIA_ROOT, ignore_errors=True)
        if counts["cpu"] >= cpu_seconds:
            os._exit(0)


def save_finding(error, data):
    """Save `data` if it is the shortest input so far for this exception type and project source line."""
    project_frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(Path.cwd()))
    ]
    frame = next(
        frame for frame in reversed(project_frames) if ".venv" not in frame.filename and frame.name != "raise_timeout"
    )
    label = f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
    if len(data) < counts["findings"].get(label, sys.maxsize):
        counts["findings"][label] = len(data)
        (output_directory / "findings" / label).write_bytes(data)
        (output_directory / "findings" / f"{label}.txt").write_text(
            "".join(traceback.format_exception(error)), errors="replace"
        )


name, output_directory, cpu_seconds = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
assert name in TARGETS
settings.MEDIA_ROOT = settings.DATA_DIR / f"uploads-{name}"
counts_path = output_directory / "counts"
previous_counts = json.loads(counts_path.read_text()) if counts_path.exists() else {}
counts = {"tried": 0, "refused": 0, "cpu": 0} | previous_counts | {"findings": {}, "saved": 0}
owner, start_cpu_time = User.objects.create_user(name), time.process_time() - counts["cpu"]
signal.signal(signal.SIGVTALRM, raise_timeout)
# Fuzz() replaces atheris.Mutate, so it is looked up late.
mutator = Mutator(
    [seed.read_bytes() for seed in output_directory.glob("corpus/seed-*")],
    lambda *arguments: atheris.Mutate(*arguments),
)
atheris.Setup([sys.argv[0], *sys.argv[4:]], check_input, custom_mutator=mutator)
atheris.Fuzz()
