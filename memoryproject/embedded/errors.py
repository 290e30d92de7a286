from collections.abc import Iterator
from contextlib import contextmanager

from django.db import Error


class StartupError(Exception):
    """An error whose one-line message gives the operator the cause and the next step."""


@contextmanager
def exit_on_error(action: str, next_step: str) -> Iterator[None]:
    """Convert expected errors to SystemExit with a one-line message. `action` and `next_step` describe an OSError."""
    try:
        yield
    except (StartupError, Error) as error:
        raise SystemExit(" ".join(str(error).split())) from error
    except OSError as error:
        raise SystemExit(f"Cannot {action}: {error}. {next_step}") from error
