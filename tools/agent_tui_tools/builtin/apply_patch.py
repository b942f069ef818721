"""The `apply_patch` tool: changes several files at once, from a patch in OpenAI's format."""

import asyncio
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agent_tui_sandboxes.files.diffs import (
    apply_hunks,
    count_changes,
    line_changes,
    split_hunks,
    split_lines,
    unified,
)
from agent_tui_sandboxes.files.handle import fingerprint_of
from agent_tui_sandboxes.files.writes import Operation
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.util.encoding import printable

from ..base import Context, Display, Prepared, Result, Tool, ToolError, Traits
from ..editing.file_change import Rewrite, TextFile, echo, require_read, styled
from ..editing.patch import Section, parse_patch, patch_text
from ..paths import missing, root_note
from .edit_file import EditFile
from .write_file import WriteFile

MAX_FILES = 200
_NAMED_IN_TITLE = 3


@dataclass(frozen=True)
class Change:
    """What a patch does to one file."""

    file: TextFile  # as it is on disk
    name: str  # differs from the file's after a move
    text: str | None  # None if there is no such file afterwards
    is_exact: bool = True  # whether its hunks matched exactly
    is_known: bool = True  # whether the model knows all of `text`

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
        """What a diff's hunks cannot show: a move, a deletion or an empty new file."""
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
    """Applies a patch's sections in memory, one by one. A section may build on an earlier one."""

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
            text, is_exact = await asyncio.to_thread(patch_text, before.name, before.text, section.hunks)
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
        """Raises if the path is a symbolic link: the file tools would act on its target instead."""
        if await self._context.files.is_link(path):
            raise ToolError(f"{path} is a link, so nothing was changed. Use rm or mv in the shell.")


@dataclass(frozen=True)
class Patch:
    """All the changes of one call, ready to approve and write."""

    changes: Sequence[Change]
    remark: str = ""  # for the model

    @property
    def rewrites(self) -> list[Rewrite]:
        return [change.rewrite for change in self.changes if change.rewrite]

    def prepared(self) -> Prepared:
        for rewrite in self.rewrites:
            rewrite.check()
        changes = self.changes
        hashes = {it.name: None for it in changes} | {it.file.name: it.file.fingerprint for it in changes}
        # Under its new name, a moved file could be read without the rules for the old one.
        reads = [Need("read", it.file.name) for it in changes if it.is_move]
        more = f" and {len(changes) - _NAMED_IN_TITLE} more" if len(changes) > _NAMED_IN_TITLE else ""
        return Prepared(
            title=", ".join(it.title for it in changes[:_NAMED_IN_TITLE]) + more,
            needs=[*(Need("write", name) for name in hashes), *reads],
            diff="".join(it.diff for it in changes),
            hashes=hashes,
            payload=self,
        )


class ApplyPatch(Tool):
    """Add, change, move and delete text files with one patch; all of it is applied, or none. Between the
    lines `*** Begin Patch` and `*** End Patch`, each file starts with `*** Add File: PATH` (then lines that
    begin with +), `*** Delete File: PATH` or `*** Update File: PATH` (then, optionally, `*** Move to: PATH`,
    and hunks). A hunk starts with `@@`, or `@@ ` and the first line of its class or function. Its lines begin
    with a space (give 3 of context on each side), - or +. Line endings and encoding are kept for you."""

    tool_name = "apply_patch"
    on_demand = True
    tool_display = Display(kind="edit", label="patch", edit_argument="input", edit_suffix=".diff")
    tool_traits = Traits(edits_files=True, contained=True, replay="compare")

    input: str = Field(description="The whole patch")
    # Where a patch came as a shell command, its paths start where that command would have run.
    workdir: SkipJsonSchema[str | None] = None
    cd: SkipJsonSchema[str | None] = None

    async def prepare(self, context: Context) -> Prepared:
        sections = parse_patch(self.input)
        if len(sections) > MAX_FILES:
            raise ToolError(f"A patch can name at most {MAX_FILES} files. Send several.")
        folder, draft = self._folder(context), Draft(context)
        for section in sections:
            move_to = section.move_to and posixpath.join(folder, section.move_to)
            await draft.add(replace(section, path=posixpath.join(folder, section.path), move_to=move_to))
        if not draft.changes:
            raise ToolError("This patch changes nothing: the files are already as it would leave them.")
        remark = root_note(context, posixpath.join(folder, sections[0].path))
        if self.cd not in (None, "."):
            remark += "\n[The `cd` held for this patch only.]"
        return await asyncio.to_thread(Patch(draft.changes, remark).prepared)

    def _folder(self, context: Context) -> str:
        if self.cd is None:
            return self.workdir or ""
        start = context.files.workspace.root / self.workdir if self.workdir else context.shell.cwd
        return self.cd if self.cd.startswith("~/") else str(start / self.cd)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        patch: Patch = prepared.payload
        await context.files.apply([change.operation() for change in patch.changes])
        seen = {
            it.name: fingerprint_of(it.file.encode(it.text))
            for it in patch.changes
            if it.is_known and it.text is not None
        }
        return Result("\n".join(map(_report, patch.changes)) + patch.remark, seen=seen)

    def keep_hunks(self, prepared: Prepared, hunks: Sequence[int]) -> Prepared:
        patch: Patch = prepared.payload
        if any(change.remark for change in patch.changes):
            raise ToolError(
                "A patch that moves, deletes or creates an empty file cannot be approved in part."
            )
        numbers = count()
        changes: list[Change] = []
        left_out = ""
        for change in patch.changes:
            own = split_hunks(change.diff)
            kept = [index for index in range(len(own)) if next(numbers) in hunks]
            if len(kept) == len(own):
                changes.append(change)
                continue
            left_out += f"{change.name}\n" + "".join(it for index, it in enumerate(own) if index not in kept)
            if kept:
                text = apply_hunks(change.file.text or "", change.text or "", kept)
                changes.append(replace(change, text=text, is_known=False))
        if not changes:
            raise ToolError("The user kept no part of this patch.")
        remark = f"\nThe user left out these hunks, which were NOT applied:\n{echo(left_out)}"
        return Patch(changes, remark).prepared() if left_out else prepared

    def parts(self, prepared: Prepared) -> Sequence[EditFile | WriteFile]:
        patch: Patch = prepared.payload
        return [part for change in patch.changes for part in _as_plain_calls(change)]


def _as_plain_calls(change: Change) -> list[EditFile | WriteFile]:
    """The `edit_file` or `write_file` calls that equal a change. A deleted file counts as written empty."""
    old, new = printable(change.file.text or ""), printable(change.text or "")
    if change.is_move:
        return [WriteFile(path=change.file.name, content=""), WriteFile(path=change.name, content=new)]
    before, after = split_lines(old), split_lines(new)
    if not (old and change.text is not None and (spans := line_changes(before, after))):
        return [WriteFile(path=change.name, content=new)]
    start = max(0, spans[0].old_start - 1)
    old, new = "".join(before[start : spans[-1].old_end + 1]), "".join(after[start : spans[-1].new_end + 1])
    return [EditFile(path=change.name, old_string=old, new_string=new)]


def _report(change: Change) -> str:
    if change.text is None:
        return f"Deleted {change.name}."
    added, removed = count_changes(change.diff)
    verb = f"Moved {change.file.name} to" if change.is_move else "Changed"
    text = f"{'Created' if change.file.text is None else verb} {change.name} (+{added} -{removed} lines)."
    if change.is_exact:
        return text
    hunks = echo("".join(split_hunks(change.diff)))
    return f"{text} It matched but for spacing or look-alike characters. Check the result:\n{hunks}"
