import logging
import traceback
from typing import Any


class ContentFreeFormatter(logging.Formatter):
    """Logs an exception's type and stack but not its message, which may quote user content."""

    def formatException(self, ei: Any) -> str:
        tracebacks: list[str] = []
        error = ei[1]
        while error and len(tracebacks) < 5:
            error_type = type(error)
            stack = "".join(traceback.format_tb(error.__traceback__))
            tracebacks.append(f"{stack}{error_type.__module__}.{error_type.__qualname__}")
            error = error.__cause__ or error.__context__
        return "\nwhich led to:\n".join(reversed(tracebacks))
