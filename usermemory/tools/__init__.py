"""The memory tools that a model calls, in a chat or through MCP."""
