from contextlib import contextmanager

import pytest

from memoryproject.core.errors import ApplicationError


@contextmanager
def expect_refusal(code, error_class=ApplicationError, match=None):
    """Like `pytest.raises`, and asserts the refusal's `code`. Use `match` only for a value that the message names."""
    with pytest.raises(error_class, match=match) as caught:
        yield caught
    assert caught.value.code == code, f"Expected the code {code}, got {caught.value.code}: {caught.value}"
