"""Fixtures for the stand-in model server. tests/support/standin/__init__.py documents its interface."""

import pytest

from memoryproject.llm.tool_support import rejection_times

from .standin import StandIn


@pytest.fixture(scope="session")
def _session_standin():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def standin(_session_standin, settings):
    """A running stand-in that the settings do not refer to."""
    settings.MODEL_RETRIES = 0
    yield _session_standin
    _session_standin.reset()
    rejection_times.clear()


@pytest.fixture
def model(standin, settings):
    """The stand-in, configured for every role. It uses Claude's protocol unless the test selects another."""

    def apply_settings():
        for name, value in standin.env.items():
            setattr(settings, name, type(getattr(settings, name))(value))

    standin.on_protocol_change = apply_settings
    standin.set_protocol("claude")
    return standin


@pytest.fixture
def starter(db, settings):
    """A stand-in on the starter model's socket. It serves every role unless the test also uses `model`."""
    settings.MODEL_RETRIES = 0
    with StandIn(path=settings.STARTER_SOCKET) as standin:
        yield standin
        standin.reset()
