"""`[mcp_servers.NAME]`: an MCP server to connect to."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class McpServer(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    start_timeout: _Seconds = 30
    call_timeout: _Seconds = 300

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    def expanded(self, variables: Mapping[str, str]) -> Self:
        """With `${NAME}` and `${NAME:-default}` filled in. Raises KeyError for one that is not set."""

        def value_of(match: re.Match[str]) -> str:
            return variables[match[1]] if match[2] is None else variables.get(match[1]) or match[2]

        def fill(text: str) -> str:
            return _VARIABLE.sub(value_of, text)

        filled = {
            "command": self.command and fill(self.command),
            "args": [fill(word) for word in self.args],
            "env": {name: fill(value) for name, value in self.env.items()},
            "cwd": self.cwd and fill(self.cwd),
            "url": self.url and fill(self.url),
            "headers": {name: fill(value) for name, value in self.headers.items()},
        }
        return self.model_copy(update=filled)
