"""The tools `save_knowledge` and `query_knowledge`."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Display, Prepared, Result, Tool, ToolError, Traits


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


class QueryKnowledge(Tool):
    """Search what earlier sessions and the user have saved about this project, best match first."""

    tool_name = "query_knowledge"
    read_only = True
    on_demand = True
    tool_display = Display(kind="search")
    tool_traits = Traits(contained=True)

    query: str = Field(min_length=1, max_length=2000)
    limit: int = Field(5, ge=1, le=20)

    async def prepare(self, context: Context) -> Prepared:
        return Prepared(" ".join(self.query.split())[:80])

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return Result(await context.service(Knowledge).query(self.query, self.limit))


class SaveKnowledge(Tool):
    """Remember one lasting fact, decision or preference for later sessions, in a sentence that stands alone.
    Not for what the code or its docs already say."""

    tool_name = "save_knowledge"
    read_only = True  # as far as the workspace goes
    on_demand = True
    tool_traits = Traits(contained=True)

    text: str = Field(min_length=1, max_length=4000)
    scope: Literal["project", "user"] = Field("project", description="user: for all of the user's projects")
    source: str = Field("", max_length=2000, description="The file or URL that it rests on")
    expires_in_days: float | None = Field(None, gt=0, le=36500)
    replaces: str = Field("", description="The id of a memory that this corrects, such as m12")

    def runs_in_parallel(self, context: Context) -> bool:
        return False

    async def prepare(self, context: Context) -> Prepared:
        knowledge = context.service(Knowledge)
        old = await knowledge.text_of(self.replaces) if self.replaces else ""
        user_wide = self.replaces.startswith("u") if self.replaces else self.scope == "user"
        is_page = self.source.lower().startswith(("http://", "https://"))
        reasons = {
            "remembering something after reading web content": knowledge.has_read_untrusted,
            "remembering something for all of your projects": user_wide,
            "keeping an address that `memory revalidate` will fetch": is_page,
        }
        needs = [Need("confirm", reason) for reason, holds in reasons.items() if holds]
        source, source_hash = self.source, ""
        if source and not is_page:
            source, source_hash = await self._file(context)
            needs.append(Need("read", source))
        fact = Fact(self.text, user_wide, source, source_hash, self.expires_in_days, self.replaces)
        return Prepared(" ".join(self.text.split())[:80], needs, text=_shown(fact, old), payload=fact)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return Result(await context.service(Knowledge).save(prepared.payload))

    async def _file(self, context: Context) -> tuple[str, str]:
        for path in (self.source, re.sub(r"(:\d+(-\d+)?|#L\d+)$", "", self.source)):
            if digest := await context.files.fingerprint(path):
                return await context.files.locate(path), digest
        raise ToolError(f"There is no file {self.source}. Give a file or a URL as `source`, or leave it out.")


def _shown(fact: Fact, old: str) -> str:
    blocks = {
        f"Remember for {'all of your projects' if fact.user_wide else 'this project'}:": fact.text,
        "In place of:": old,
        "It rests on:": fact.source,
    }
    return "\n\n".join(f"{heading}\n\n{_fenced(text)}" for heading, text in blocks.items() if text)


def _fenced(text: str) -> str:
    """As Markdown, a comment or a link could hide some of what is being approved."""
    fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
