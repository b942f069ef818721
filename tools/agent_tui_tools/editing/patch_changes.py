"""Works out, without writing anything, what a patch does to each file."""

import asyncio
from dataclasses import dataclass, replace
from functools import cached_property

from agent_tui_sandboxes.files.diffs import unified
from agent_tui_sandboxes.files.writes import Operation
from agent_tui_sandboxes.util.encoding import printable

from ..base import Context, ToolError
from ..paths import missing
from . import patch_hunks
from .file_change import Rewrite, TextFile, require_read, styled
from .patch_parser import Section


@dataclass(frozen=True)
class Change:
    file: TextFile  # as it is on disk
    name: str  # differs from the file's after a move
    text: str | None  # None if there is no such file afterwards
    is_exact: bool = True  # whether its hunks matched exactly
    is_known: bool = True  # whether the model can tell the whole of `text`

    @property
    def is_move(self) -> bool:
        return self.name != self.file.name

    @property
    def title(self) -> str:
        return f"{self.file.name} → {self.name}" if self.is_move else self.name

    @property
    def rewrite(self) -> Rewrite | None:
        return None if self.text is None else Rewrite(replace(self.file, name=self.name), self.text)

    @property
    def remark(self) -> str:
        """What the hunks of a diff do not show."""
        if self.is_move:
            return f"{self.file.name} is moved to {self.name}"
        if self.text is None:
            return f"{self.name} is deleted"
        return f"{self.name} is created empty" if self.file.text is None and not self.text else ""

    @cached_property
    def diff(self) -> str:
        # A file that only moves has no lines to show, but still needs a header.
        diff = unified(self.name, self.file.text, self.text) or unified(self.name, None, "")
        source, target, body = diff.split("\n", 2)
        remark = "\\ " + self.remark.replace("\n", "\\n") + "\n" if self.remark else ""
        return printable(f"{source}\n{target}\n{remark}{body}")

    def operation(self) -> Operation:
        target = None if self.text is None else self.name
        data = None if self.text is None or self.text == self.file.text else self.file.encode(self.text)
        return Operation(self.file.name, self.file.fingerprint, target, data)


class Draft:
    """The files as a patch's sections so far leave them. A section may build on an earlier one."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._changes: list[Change] = []

    @property
    def changes(self) -> list[Change]:
        return [it for it in self._changes if it.is_move or it.text != it.file.text]

    async def add(self, section: Section) -> None:
        if section.action == "Delete" or section.move_to:
            await self._refuse_link(section.path)
        before = await self._current(section.path)
        if section.action == "Add":
            after = await asyncio.to_thread(self._added, before, section.content)
        elif before.text is None:
            raise await missing(self._context, section.path)
        elif section.action == "Delete":
            after = replace(before, name=before.file.name, text=None)
        else:
            text, is_exact = await asyncio.to_thread(
                patch_hunks.patch_text, before.name, before.text, section.hunks
            )
            after = replace(before, text=text, is_exact=before.is_exact and is_exact)
            after = await self._moved(after, section.move_to) if section.move_to else after
        self._changes = [after if it is before else it for it in self._changes]

    def _added(self, before: Change, content: str) -> Change:
        if before.text and not before.is_known:
            require_read(self._context, before.file, "use `*** Update File`")
        return replace(before, text=styled(before.file, content), is_known=True)

    async def _moved(self, change: Change, path: str) -> Change:
        await self._refuse_link(path)
        target = await self._current(path)
        if target.name != change.name and target.text is not None:
            raise ToolError(f"{target.name} exists, so nothing was changed. To replace it, delete it first.")
        file = replace(change.file, name=target.name) if change.file.text is None else change.file
        return replace(change, file=file, name=target.name)

    async def _current(self, path: str) -> Change:
        file = await TextFile.load(self._context, path)
        here = [it for it in self._changes if it.name == file.name]
        if here:
            return next((it for it in here if it.text is not None), here[0])
        if any(it.file.name == file.name for it in self._changes):
            file = TextFile(file.name)  # it has been moved away
        is_known = self._context.seen.get(file.name) == file.fingerprint
        self._changes.append(Change(file, file.name, file.text, is_known=is_known))
        return self._changes[-1]

    async def _refuse_link(self, path: str) -> None:
        """The file tools follow links, so they would act on the file behind it."""
        if await self._context.files.is_link(path):
            raise ToolError(f"{path} is a link, so nothing was changed. Use rm or mv in the shell.")
