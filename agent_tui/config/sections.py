"""The settings that are TOML tables of their own. They load at every launch, so import only pydantic."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from agent_tui_sandboxes.databases.urls import without_password
from agent_tui_sandboxes.network.urls import Url

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Database(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    url: str = Field(repr=False)  # checked when it is used: an error here would print it
    write: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_bare_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @field_serializer("url", when_used="json")
    def _shown(self, url: str) -> str:
        return without_password(url)


class Hook(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    on: Literal["before_tool", "after_tool", "prompt", "stop"]
    command: str = Field(min_length=1)
    tools: tuple[str, ...] = ()  # names, in which * stands for anything; none means every tool
    timeout: float = Field(default=60, gt=0, le=3600)
    blocking: bool = True

    @field_validator("tools", mode="before")
    @classmethod
    def _check_tools(cls, tools: object, info: ValidationInfo) -> object:
        if tools and info.data.get("on") in ("prompt", "stop"):
            raise ValueError("only before_tool and after_tool hooks have tools")
        return [tools] if isinstance(tools, str) else tools

    def matches(self, tool: str) -> bool:
        return not self.tools or any(fnmatchcase(tool, pattern) for pattern in self.tools)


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


class Web(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    search: Literal["serpapi", "serper", "brave", "searxng"] | None = None
    search_url: str | None = None  # in place of the provider's own endpoint
    searches_per_minute: int = Field(default=30, gt=0)
    browser: bool = False
    chromium: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_google(cls, given: object) -> object:
        if isinstance(given, dict) and (given.get("search") == "google" or "search_engine_id" in given):
            raise ValueError(
                "the google provider was removed, as Google's search API ends on 2027-01-01. Delete "
                'search_engine_id, and set search to "serper" or "serpapi" (Google\'s results), "brave" or '
                '"searxng"'
            )
        return given

    @field_validator("search_url")
    @classmethod
    def _is_an_address(cls, text: str | None) -> str | None:
        return None if text is None else str(Url.parse(text))

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.search == "searxng" and not self.search_url:
            raise ValueError('searxng needs search_url, such as "http://localhost:8888/search"')
        return self
