"""The official MCP client, connected to the ASGI application in this process."""

import asyncio

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from memoryproject.accounts.actions import issue_token
from memoryproject.core.handler import SyncMiddlewareASGIHandler


class McpClient:
    def __init__(self, user, name="Claude Code", mode="auto", **restrictions):
        self.secret, self.mode = issue_token(user, name, **restrictions)[1], mode

    def list_tool_names(self):
        return [tool.name for tool in self._run_session(lambda client: client.list_tools()).tools]

    def call_tool(self, name, **arguments):
        """Return the result's text, and whether it is an error."""
        result = self._run_session(lambda client: client.call_tool(name, arguments))
        return result.content[0].text, result.is_error

    def _run_session(self, send_request):
        async def run_session():
            headers = {"Authorization": f"Bearer {self.secret}"}
            transport = httpx2.ASGITransport(SyncMiddlewareASGIHandler())
            async with httpx2.AsyncClient(transport=transport, headers=headers, trust_env=False) as http_client:
                connection = streamable_http_client("http://testserver/mcp", http_client=http_client)
                async with Client(connection, mode=self.mode, validate_tool_results=False) as client:
                    return await send_request(client)

        return asyncio.run(run_session())
