"""Sends doubtful cases through the product's review, to the server that OPENAI_BASE_URL and OPENAI_MODEL name."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from conversations.provenance.review import is_self_contained
from memoryproject.accounts.models import User
from memoryproject.core.database import call_and_release_connection
from memoryproject.embedded.stores import run_stores
from memoryproject.llm.errors import ModelError

from .cases import Case


def find_cleared_cases(cases: list[Case], data_directory: Path, concurrency: int) -> set[Case]:
    """Return those of `cases` that the model clears. A failed request clears nothing, as in the product."""
    with run_stores(data_directory):
        call_command("migrate", verbosity=0)
        owner = User.objects.create(username="benchmark")

        def is_cleared(case: Case) -> bool:
            try:
                return call_and_release_connection(is_self_contained, owner.pk, case.reply, case.context.question)
            except ModelError as error:
                print(f"A review failed: {error}")
                return False

        with ThreadPoolExecutor(concurrency) as executor:
            verdicts = list(executor.map(is_cleared, cases))
        connection.close()
    return {case for case, verdict in zip(cases, verdicts, strict=True) if verdict}
