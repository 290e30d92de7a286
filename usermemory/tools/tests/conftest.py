from usermemory.learning.tests.fixtures import _embedder, character, learn  # noqa: F401
