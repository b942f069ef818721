"""`[[hooks]]`: the user's commands at points of the loop."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Hook(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    on: Literal["before_tool", "after_tool", "prompt", "stop"]
    command: str = Field(min_length=1)
