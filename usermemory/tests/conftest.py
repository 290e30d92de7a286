from usermemory.recall.tests.conftest import _embedder, account  # noqa: F401
