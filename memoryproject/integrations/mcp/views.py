from typing import Any

from asgiref.sync import async_to_sync
from django.http import HttpResponse
from rest_framework.views import APIView

from memoryproject.accounts.authentication import TokenAuthentication


class McpView(APIView):
    """An ordinary view, so that host checks, token scopes and the account's write quota apply as on every route."""

    authentication_classes = [TokenAuthentication]
    schema = None

    def post(self, request: Any) -> HttpResponse:
        # The `mcp` package is slow to import and large, and most servers never use it.
        from .server import handle_http_request

        return async_to_sync(handle_http_request)(request, request.auth)
