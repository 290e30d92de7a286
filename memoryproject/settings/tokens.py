"""The routes that a restricted token may call. Every other route requires the scope `all` and no binding.

An entry is one or more methods and a path, in which ID stands for a number.
"""

PUBLIC_TOKEN_ROUTES = ["GET /api/schema", "GET /api/docs"]

TOKEN_ROUTES = {
    "chat": [
        "GET /v1/models",
        "POST /v1/chat/completions",
        "GET /api/models",
        "POST /api/attachments",
        "POST /api/conversations",
        "POST /api/conversations/ID/messages",
        "POST /api/conversations/ID/reply",
        "POST /api/conversations/ID/stop",
        "GET /api/messages/ID/events",
        "POST /api/messages/ID/continue",
        "POST /api/messages/ID/regenerate",
    ],
    "memory:read": [
        "GET POST DELETE /mcp",
        "GET /api/conversations",
        "GET /api/conversations/ID",
        "GET /api/conversations/ID/messages",
        "GET /api/conversations/ID/summary",
        "GET /api/characters/ID/memories",
        "GET /api/documents",
        "GET /api/documents/search",
        "GET /api/documents/ID",
        "GET /api/documents/ID/pages",
        "GET /api/memory",
        "POST /api/memory/context",
        "GET /api/memory/facts",
        "GET /api/memory/facts/search",
        "GET /api/memory/facts/ID",
        "GET /api/memory/items",
        "GET /api/memory/search",
        "GET /api/memory/stats",
        "GET /api/memory/timeline",
        "GET /api/messages/ID",
        "GET /api/messages/ID/memories",
        "GET /api/projects",
        "GET /api/projects/ID",
    ],
    # Deleting chats, documents or projects, and clearing memory in bulk, require `all`.
    "memory:write": [
        "GET POST DELETE /mcp",
        "POST /api/conversations",
        "POST /api/conversations/ID/history",
        "POST /api/documents",
        "DELETE /api/memory/digests/ID",
        "POST /api/memory/facts",
        "PATCH DELETE /api/memory/facts/ID",
        "POST /api/memory/items",
        "PATCH DELETE /api/memory/items/ID",
        "POST /api/messages/ID/forget",
    ],
}

# The views of these routes restrict each query to the character of `request.auth`.
CHARACTER_TOKEN_ROUTES = ["GET /v1/models", "POST /v1/chat/completions", "GET POST DELETE /mcp"]
# The views of these routes restrict each query to the project of `request.auth`.
# A reply's list of memories is omitted, since a chat that was moved into the project cites memories outside it.
PROJECT_TOKEN_ROUTES = [
    *CHARACTER_TOKEN_ROUTES,
    "GET POST /api/conversations",
    "GET PATCH DELETE /api/conversations/ID",
    "POST /api/conversations/ID/history",
    "GET POST /api/conversations/ID/messages",
    "POST /api/conversations/ID/reply",
    "POST /api/conversations/ID/stop",
    "GET POST /api/documents",
    "GET /api/documents/search",
    "GET DELETE /api/documents/ID",
    "GET /api/documents/ID/pages",
    "DELETE /api/memory/clear",
    "POST /api/memory/context",
    "GET POST /api/memory/facts",
    "GET /api/memory/facts/search",
    "GET PATCH DELETE /api/memory/facts/ID",
    "GET /api/memory/search",
    "GET /api/memory/stats",
    "GET /api/memory/timeline",
    "GET PATCH DELETE /api/messages/ID",
    "POST /api/messages/ID/continue",
    "POST /api/messages/ID/forget",
    "POST /api/messages/ID/regenerate",
    "GET /api/projects",
    "GET /api/projects/ID",
]
