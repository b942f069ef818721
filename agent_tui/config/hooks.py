"""`[[hooks]]`: the user's commands at points of the loop."""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator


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
