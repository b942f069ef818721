"""The tools, resources and prompts of MCP servers."""

from .extension import McpClient

__all__ = ["McpClient"]
