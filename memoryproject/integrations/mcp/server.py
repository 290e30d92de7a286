"""Passes one HTTP request to a stateless server of the `mcp` package, which negotiates the protocol revision."""

import httpx2
from asgiref.sync import sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from memoryproject.accounts.models import Token
from usermemory.tools.registry import Tool

from .calls import list_permitted_tools, run_token_call

INSTRUCTIONS = (
    "The user's long-term memory: earlier chats, facts and documents. "
    "Search it when the user refers to something that is not in this conversation."
)


async def handle_http_request(request: HttpRequest, token: Token) -> HttpResponse:
    own_origin = f"{request.scheme}://{request.get_host()}"
    # Django has checked the Host header against ALLOWED_HOSTS.
    security = TransportSecuritySettings(
        validate_host=False, allowed_origins=[own_origin, *settings.CSRF_TRUSTED_ORIGINS]
    )
    # A manager for each request needs no ASGI lifespan, and shares nothing between accounts.
    manager = StreamableHTTPSessionManager(
        _build_server(token),
        json_response=True,
        stateless=True,
        security_settings=security,
        max_request_body_size=settings.MAX_MCP_REQUEST_BYTES,
    )
    headers = [(name.encode(), value.encode("latin-1")) for name, value in request.headers.items()]
    async with manager.run():
        transport = httpx2.ASGITransport(manager.handle_request)
        response = await transport.handle_async_request(
            httpx2.Request("POST", "http://localhost/mcp", headers=headers, content=request.body)
        )
        content = await response.aread()
    return HttpResponse(content, response.headers.get("content-type", "text/plain"), response.status_code)


def _build_server(token: Token) -> Server:
    async def list_tools(_: ServerRequestContext, parameters: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_convert_tool(tool) for tool in list_permitted_tools(token)])

    async def call_tool(_: ServerRequestContext, parameters: types.CallToolRequestParams) -> types.CallToolResult:
        outcome = await sync_to_async(run_token_call)(token, parameters.name, parameters.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=outcome.text)], is_error=outcome.is_error)

    return Server("memoryproject", instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool)


def _convert_tool(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.definition.description,
        input_schema=tool.definition.parameters_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.is_read_only, destructive_hint=False, open_world_hint=False
        ),
    )
