from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from django.http import StreamingHttpResponse


class PrimedStreamingResponse(StreamingHttpResponse):
    """A stream whose first chunk is produced before the headers are sent, so that it can still set an error status.

    The ASGI handler calls `prime_stream`. Under any other handler, `is_priming` is never True.
    """

    def __init__(self, chunks: AsyncGenerator[str], **kwargs: Any) -> None:
        super().__init__(chunks, **kwargs)
        self.chunks, self.is_priming = chunks, False

    async def prime_stream(self) -> None:
        self.is_priming = True
        first_chunk = await anext(self.chunks)
        self.is_priming = False
        self.streaming_content = self._prepend_chunk(first_chunk)

    async def _prepend_chunk(self, first_chunk: str) -> AsyncGenerator[str]:
        async with aclosing(self.chunks):
            yield first_chunk
            async for chunk in self.chunks:
                yield chunk
