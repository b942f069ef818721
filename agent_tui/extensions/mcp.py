"""The tools, resources and prompts of MCP servers."""

from agent_tui.core.extension import Extension


class McpClient(Extension):
    pass
