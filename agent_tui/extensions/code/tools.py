"""What the tools that ask the code index need of the application, and what they share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from agent_tui_sandboxes.needs import Need
from agent_tui_tools.base import Context, Prepared, Result, Tool
from agent_tui_tools.paths import locate_existing, root_note

if TYPE_CHECKING:
    from agent_tui_sandboxes.code_index.index import CodeIndex
    from agent_tui_sandboxes.code_index.passages import Match
    from agent_tui_sandboxes.files.handle import Files


class CodeService(ABC):
    @property
    @abstractmethod
    def code_index(self) -> "CodeIndex": ...

    @abstractmethod
    async def search_code(self, question: str, files: "Files", under: str) -> "tuple[list[Match], list[str]]":
        """The best passages, and what kept the search from being complete."""


class AsksTheIndex(Tool):
    read_only = True
    on_demand = True

    path: str = Field(default=".", description="File or folder")

    async def _prepared(self, context: Context, subject: str) -> Prepared:
        under = await locate_existing(context, self.path)
        places = [under, *(map(str, context.files.workspace.added) if under == "." else ())]
        title = under if not subject else subject if under == "." else f"{subject} in {under}"
        return Prepared(title=title, needs=[Need("read", place) for place in places], payload=under)

    def _result(self, context: Context, lines: list[str], count: int, *gaps: str) -> Result:
        remarks = [f"[This may be partial: {gap}.]" for gap in gaps if gap]
        return Result("\n".join([*lines, *remarks]) + root_note(context, self.path), details={"count": count})
