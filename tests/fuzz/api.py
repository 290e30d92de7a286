"""Run schemathesis against a real server with the stand-in model, and fail on any response with status 500.

python -m tests.fuzz.api [EXAMPLES_PER_OPERATION [PATH_REGEX]]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import django

from tests.support.server import ROOT, Server
from tests.support.standin import StandIn

STAFF_PATH_PATTERN = "^/api/(connections|listed-models|roles)"


def create_accounts(model):
    """Create a populated account and a staff account. Return the object ids and a token for each account."""
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    from memoryproject.accounts.actions import issue_token
    from memoryproject.accounts.models import Token, User
    from memoryproject.celery import app
    from memoryproject.embedded.stores import run_stores
    from memoryproject.llm.actions import add_connection
    from tests.support.account import PopulatedAccount
    from tests.support.routes import collect_ids
    from tests.support.worker import Worker

    with run_stores(settings.DATA_DIR):
        call_command("migrate", verbosity=0)
        app.loader.import_default_modules()
        user, staff = User.objects.create_user("owner"), User.objects.create_superuser("staff")
        ids = collect_ids(PopulatedAccount(user, Worker(), model, "marker"))
        model_connection = add_connection(
            staff.pk, "claude", model.url, model.env["ANTHROPIC_API_KEY"], take_roles=False
        )
        ids |= {"connections": model_connection.pk, "listed-models": model_connection.models.first().pk}
        issued = [issue_token(account, "Fuzzing") for account in (user, staff)]
        for token, _ in issued:
            # Move the id out of the generated range, so that the run does not revoke its own token.
            Token.objects.filter(pk=token.pk).update(id=token.pk + 918_273_645)
        connection.close()
        connection.close_pool()
    return ids, [secret for _, secret in issued]


def main(directory, max_examples="50", path_pattern="^/api/"):
    with StandIn() as model:
        settings = {"MAX_REPLIES_A_MINUTE": "100000", "ALLOWED_HOSTS": "127.0.0.1,testserver", "MODEL_RETRIES": "0"}
        server = Server(directory / "data", model.env | settings)
        os.environ.update(server.env, DJANGO_SETTINGS_MODULE="memoryproject.settings")
        django.setup()
        ids, (owner_token, staff_token) = create_accounts(model)
        (response_log := directory / "response_log").touch()
        hook_config = json.dumps(
            {"ids": ids, "model": model.url, "response_log": str(response_log), "path_pattern": path_pattern}
        )
        env = os.environ | {
            "SCHEMATHESIS_HOOKS": "tests.fuzz.api_hooks",
            "PYTHONPATH": str(ROOT),
            "FUZZ_CONFIG": hook_config,
        }
        command = [Path(sys.executable).with_name("st"), "run", f"{server.url}/api/schema", "--no-shrink"]
        command += ["--checks=not_a_server_error", "--phases=coverage,fuzzing", f"--max-examples={max_examples}"]
        command += ["--continue-on-failure", "--suppress-health-check=all", "--max-redirects=0", "--warnings=off"]
        command += ["--request-timeout=120"]
        # Deletions come last, so that the other methods find their rows.
        rounds = [
            (owner_token, f"--exclude-path-regex={STAFF_PATH_PATTERN}", "--exclude-method=DELETE"),
            (owner_token, f"--exclude-path-regex={STAFF_PATH_PATTERN}", "--include-method=DELETE"),
            (staff_token, f"--include-path-regex={STAFF_PATH_PATTERN}"),
        ]
        with server:
            for token, *filter_options in rounds:
                subprocess.run(
                    [*command, f"--header=Authorization: Bearer {token}", *filter_options], env=env, cwd=directory
                )
            assert all(url.startswith(model.url) for [url] in server.query("SELECT url FROM llm_connection"))
    responses = [line.split(" ", 1) for line in response_log.read_text().splitlines()]
    statuses = Counter(status for status, _ in responses)
    print(
        f"{len(responses):,} requests to {len({name for _, name in responses})} operations:",
        dict(sorted(statuses.items())),
    )
    print(f"{len({name for status, name in responses if status < '300'})} operations also succeeded.")
    if "500" in statuses:
        print(server.read_logs(), *sorted({name for status, name in responses if status == "500"}), sep="\n")
    return "500" in statuses or not responses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(main(Path(directory), *sys.argv[1:]))
