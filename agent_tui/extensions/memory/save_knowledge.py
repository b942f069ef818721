"""Keeps a fact for later sessions."""

import re
from typing import ClassVar, Literal

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, Tool, ToolError

from .tools import Fact, Knowledge


class SaveKnowledge(Tool):
    """Remember one lasting fact, decision or preference for later sessions, in a sentence that stands alone.
    Not for what the code or its docs already say."""

    tool_name: ClassVar[str] = "save_knowledge"
    read_only: ClassVar[bool] = True  # as far as the workspace goes
    on_demand: ClassVar[bool] = True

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
