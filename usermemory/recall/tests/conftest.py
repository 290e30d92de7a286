import pytest
from django.core.management import call_command

from .support import RecallAccount


@pytest.fixture(scope="session", autouse=True)
def _embedder():
    call_command("fetch_embedder")


@pytest.fixture
def account(user, worker):
    return RecallAccount(user, worker)


@pytest.fixture
def other(stranger, worker):
    return RecallAccount(stranger, worker)
