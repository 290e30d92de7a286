"""Score the answers to 100 everyday questions about a year of history, on a server of the benchmark's own.

The model is the one that the ANTHROPIC_* or OPENAI_* variables name, or else the starter model.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path

import django

from tests.support.client import AccountClient
from tests.support.server import Server

from .dataset import load_questions
from .scoring import Result, format_report

MODEL_VARIABLE_PREFIXES = ("ANTHROPIC_", "OPENAI_", "STARTER_", "LOCAL_MODEL")
# Many replies start at once, on a machine that may be busy.
RELAXED_LIMITS = {"MAX_REPLIES_A_MINUTE": "10000", "MEMORY_DEADLINE_SECONDS": "120", "TOOL_TIMEOUT_SECONDS": "120"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everyday", description=__doc__)
    parser.add_argument(
        "--data-dir", type=Path, help="Keep the learned account here, and reuse it on the same UTC day."
    )
    parser.add_argument("--no-tools", action="store_true", help="Answer from the first prompt alone.")
    parser.add_argument("--evidence-only", action="store_true", help="Check the first prompts, and ask no question.")
    parser.add_argument(
        "--learn",
        choices=["personal", "all", "none"],
        default="personal",
        help="The chats that get facts and digests. By default, all but the filler.",
    )
    parser.add_argument("--kind", action="append", help="Ask only this kind of question. May be repeated.")
    parser.add_argument("--concurrency", type=int, default=8, help="Model calls in flight.")
    parser.add_argument("--context-tokens", type=int, default=32_000, help="The context size of OPENAI_MODEL.")
    parser.add_argument("--output", type=Path, help="Write each answer and its faults to this JSON file.")
    return parser.parse_args()


def collect_results(server: Server, options: argparse.Namespace, today: date) -> list[Result]:
    # This process shares the server's database and settings.
    os.environ.clear()
    os.environ.update(server.env, DJANGO_SETTINGS_MODULE="memoryproject.settings")
    django.setup()
    from django.core.management import call_command

    from . import account

    call_command("fetch_embedder")
    account.set_context_size(options.context_tokens)
    questions = [question for question in load_questions(today) if not options.kind or question.kind in options.kind]
    with AccountClient(server.url, server.issue_token(account.USERNAME)) as client:
        client.timeout = 600
        account.prepare_account(client, server.data_dir / "everyday.json", today, options.learn, options.concurrency)
        print(f"Checking the first prompts of {len(questions)} questions.", flush=True)
        evidence = [account.check_evidence(client, question) for question in questions]
        if options.evidence_only:
            return list(map(Result, questions, evidence, strict=True))
        print("Asking the questions.", flush=True)
        with ThreadPoolExecutor(options.concurrency) as executor:
            return list(executor.map(partial(account.ask_question, client), questions, evidence))


def main() -> None:
    options, today = parse_options(), datetime.now(UTC).date()
    env = {name: value for name, value in os.environ.items() if name.startswith(MODEL_VARIABLE_PREFIXES)}
    env = {"LOCAL_MODEL": ""} | env | RELAXED_LIMITS | ({"MAX_TOOL_ROUNDS": "0"} if options.no_tools else {})
    with tempfile.TemporaryDirectory(prefix="everyday-") as directory:
        Path(directory).chmod(0o755)  # Postgres may run as another user.
        with Server((options.data_dir or Path(directory, "data")).resolve(), env) as server:
            if not (env.get("OPENAI_MODEL") or env.get("ANTHROPIC_API_KEY")):
                server.wait_for_model()
            results = collect_results(server, options, today)
    for result in results:
        if faults := [] if options.evidence_only else result.faults:
            print(f"Wrong: {result.question.text} ({'; '.join(faults)})")
    print(format_report(results, has_answers=not options.evidence_only))
    if options.output:
        rows = [asdict(result) | {"faults": result.faults} for result in results]
        options.output.write_text(json.dumps(rows, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
