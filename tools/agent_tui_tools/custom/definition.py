"""What a made tool consists of, and what it needs from the application."""

import hashlib
import json
from abc import ABC, abstractmethod
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agent_tui_sandboxes.files.diffs import unified

# One underscore at a time: names with two are those of MCP servers' tools.
NAME = r"[a-z][a-z0-9]*(?:_[a-z0-9]+)*"
MAX_NAME_CHARACTERS = 48
DETAIL = "made"  # the key under which a result of `create_tool` holds the definition


class Definition(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    name: str = Field(pattern=f"^{NAME}$", max_length=MAX_NAME_CHARACTERS)
    description: str
    parameters: dict[str, Any]
    source: str
    test: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()

    @property
    def files(self) -> dict[str, str]:
        """All of it, for a person to read."""
        card = json.dumps(
            self.model_dump(include={"description", "parameters"}), indent=2, ensure_ascii=False
        )
        parts = {f"{self.name}.py": self.source, f"test_{self.name}.py": self.test, f"{self.name}.json": card}
        return {name: text.removesuffix("\n") + "\n" for name, text in parts.items()}

    @property
    def diff(self) -> str:
        return "".join(unified(name, None, text) for name, text in self.files.items())


class Workshop(ABC):
    @property
    @abstractmethod
    def is_isolated(self) -> bool:
        """Whether commands run in a sandbox."""

    @abstractmethod
    def may_replace(self, name: str) -> bool:
        """Whether the tool of this name was made in this session."""

    @abstractmethod
    def holds_secret(self, text: str) -> bool: ...

    @abstractmethod
    def accept(self, definition: Definition) -> None:
        """It was approved and has passed its test. It can be called once that result is logged."""
