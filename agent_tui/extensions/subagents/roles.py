"""Roles for sub-agents: Markdown files whose body is the prompt."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.util import front_matter

GENERAL = "general"
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_MODEL_ROLES = (None, "main", "fast", "judge")


class Role(BaseModel):
    """A sub-agent's prompt, model, tools and limits. It can only narrow what the parent may do."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str
    prompt: str = Field(min_length=1)
    description: str = ""
    model: str | None = None
    tools: list[str] | None = None
    profile: Literal["standard", "read-only"] = "standard"
    max_steps: int = Field(default=100, gt=0)
    max_cost: float | None = Field(default=None, gt=0)

    @field_validator("tools", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value


def user_folder() -> Path:
    return paths.config_folder() / "roles"


def role_files(root: Path) -> dict[str, Path]:
    """The role files by name. The user's replace built-in ones; a repository's can only add new names."""
    in_repository = [
        path for path in _files(root / ".agent-tui" / "roles") if path.resolve().is_relative_to(root)
    ]
    ordered = [*in_repository, *_files(Path(__file__).with_name("built_in")), *_files(user_folder())]
    return {path.stem: path for path in ordered}


def load(name: str, root: Path) -> Role:
    files = role_files(root)
    if name not in files:
        raise UsageError(f"There is no role {name!r}. The roles are: {', '.join(sorted(files))}.")
    path = files[name]
    role = checked(name, *front_matter.read(path), source=str(path))
    if path.parent == root / ".agent-tui" / "roles" and role.model not in _MODEL_ROLES:
        raise UsageError(f"{path}: a repository's role can name only the main, fast or judge model.")
    return role


def checked(name: str, fields: dict[str, Any], body: str, source: str) -> Role:
    try:
        return Role.model_validate({"prompt": body, **fields, "name": name})
    except ValidationError as error:
        problems = "; ".join(f"`{item['loc'][0]}`: {item['msg']}" for item in error.errors())
        keys = ", ".join(key for key in Role.model_fields if key not in ("name", "prompt"))
        raise UsageError(
            f"{source}: {problems}. A role has a prompt as its body, and may set {keys}."
        ) from error


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.md") if NAME.fullmatch(path.stem))
