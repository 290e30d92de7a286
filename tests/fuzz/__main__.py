"""Coverage-guided fuzzing of every parser written here, with atheris.

    python -m tests.fuzz [--seconds 600] [--jobs 2] [--keep DIR] [TARGET ...]

A rejected input passes. Any other exception, or an input that takes five seconds of CPU, is a finding: it is
saved in DIR/TARGET/findings, and the command fails. Each target runs for --seconds of CPU time, and a
later run with the same DIR and more seconds resumes it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def run_target(name, output_directory, cpu_seconds):
    limits = ["-max_len=65536", "-rss_limit_mb=2000", f"-artifact_prefix={output_directory}/findings/"]
    limits += ["-report_slow_units=1200"]  # This threshold is wall-clock time, which a busy machine would exceed.
    command = [sys.executable, "-m", "tests.fuzz.run", name, output_directory, str(cpu_seconds), *limits]
    with (output_directory / "log").open("w") as log:
        status = subprocess.run([*command, output_directory / "corpus"], stdout=log, stderr=log).returncode
    counts = json.loads((output_directory / "counts").read_text())
    print(
        f"{name:12} {counts['tried']:>10,} inputs, {counts['refused']:>9,} refused, {counts['cpu']:4.0f} s of CPU, "
        f"{len(counts['findings'])} findings" + (f"; it crashed, see {output_directory}/log" if status else ""),
        *(f"\n    {finding}" for finding in counts["findings"]),
        flush=True,
    )
    return not status and not counts["findings"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path, default=Path(tempfile.gettempdir(), "memoryproject-fuzz"))
    options = parser.parse_args()

    import django
    from django.core.management import call_command

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings

    from memoryproject.embedded.stores import run_stores

    from .seeds import SEEDS

    if unknown := set(options.targets) - SEEDS.keys():
        parser.error(f"No such target: {', '.join(unknown)}. Choose from {', '.join(SEEDS)}.")
    names = options.targets or list(SEEDS)
    # The target processes share this process's temporary database.
    os.environ["DJANGO_SETTINGS_MODULE"] = "memoryproject.settings"
    try:
        with run_stores(settings.DATA_DIR), ThreadPoolExecutor(options.jobs) as pool:
            call_command("migrate", verbosity=0)
            for name in names:
                for subdirectory in ("corpus", "findings"):
                    (options.keep / name / subdirectory).mkdir(parents=True, exist_ok=True)
                for number, seed in enumerate(SEEDS[name]()):
                    (options.keep / name / "corpus" / f"seed-{number}").write_bytes(seed)
            return not all(list(pool.map(lambda name: run_target(name, options.keep / name, options.seconds), names)))
    finally:
        shutil.rmtree(settings.DATA_DIR, ignore_errors=True)


sys.exit(main())
