"""A sandbox profile: the image, mounts, variables and limits that commands get."""

from pydantic import BaseModel, ConfigDict, Field


class SandboxProfile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    image: str | None = None  # None picks one; "host" is the user's own toolchain
    read_only: bool = False
    mounts: list[str] = Field(default_factory=list)  # PATH, or PATH:rw
    variables: list[str] = Field(default_factory=list)  # NAME passes the user's value on; NAME=VALUE sets it
    memory: str = "4g"
    cpus: float | None = Field(default=None, gt=0)
    processes: int = Field(default=2048, gt=0)
    setup: str | None = None  # a command that runs once in each new sandbox


BUILT_IN = {"standard": SandboxProfile(), "read-only": SandboxProfile(read_only=True)}
