"""What the knowledge tools need of the application's memory."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True)
class Fact:
    text: str
    user_wide: bool = False
    source: str = ""  # a URL, or a path as `Workspace.display` gives it
    source_hash: str = ""
    days: float | None = None  # until it expires
    replaces: str = ""  # a memory's id


class Knowledge(ABC):
    """Each method raises `ToolError` for what the model can put right."""

    @property
    @abstractmethod
    def has_read_untrusted(self) -> bool:
        """Whether content from outside, such as a web page, may have had a say in what the model asks."""

    @abstractmethod
    async def text_of(self, memory_id: str) -> str: ...

    @abstractmethod
    async def save(self, fact: Fact) -> str:
        """Returns what the model is told, as does `query`."""

    @abstractmethod
    async def query(self, query: str, limit: int) -> str: ...
