"""`[mcp_servers.NAME]`: an MCP server to connect to."""

from pydantic import BaseModel, ConfigDict, Field


class McpServer(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    command: str | None = None
    args: list[str] = Field(default_factory=list)
    url: str | None = None
