import os

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.database",
    "tests.support.users",
    "tests.support.worker",
    "tests.support.model",
    "tests.support.chat",
    "tests.support.browser",
    "tests.support.site",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FORBID_SKIPS"):
        report.outcome = "failed"
    return report
