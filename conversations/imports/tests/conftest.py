import pytest

from .samples import Importer


@pytest.fixture
def importer(api, worker, settings):
    settings.RECALL_EMBEDDER = ""
    return Importer(api, worker)
