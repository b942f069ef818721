from pydantic import Field

from agent_tui_sandboxes.encoding import printable
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.paging import PAGE_CHARACTERS, Page

from .base import Context, Prepared, Result, Tool, ToolError
from .paths import locate_existing, root_note
from .splicing import numbered

_MAX_ENTRIES = 300


class ReadFile(Tool):
    """Read a text file, with a number and a tab before each line, or list a folder. Long files come in
    pages. In all file tools, a relative path starts at the workspace root. Make independent reads and
    searches in one reply: they run together."""

    tool_name = "read_file"
    read_only = True

    path: str
    offset: int = Field(default=1, description="First line, from 1; negative counts from the end")
    limit: int = Field(default=2000, gt=0, description="Number of lines")

    async def prepare(self, context: Context) -> Prepared:
        name = await locate_existing(context, self.path)
        return Prepared(title=name, needs=[Need("read", name)], payload=name)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        name: str = prepared.payload
        note = root_note(context, self.path)
        if await context.files.kind(name) == "folder":
            return Result(_listing(name, await context.files.list_folder(name)) + note)
        page = await context.files.read_page(name, self.offset or 1, self.limit)
        if page.total and not page.lines:
            raise ToolError(f"{name} has only {page.total} lines.")
        body = numbered(page.lines, page.first) if page.lines else "[The file is empty.]"
        return Result(
            "\n".join([body, *_remarks(page)]) + note,
            details={"path": name, "lines": len(page.lines)},
            seen=_knowledge(name, page, context.seen.get(name)),
        )


def _listing(name: str, entries: list[str]) -> str:
    more = [f"[{len(entries) - _MAX_ENTRIES} more. Use glob.]"] if len(entries) > _MAX_ENTRIES else []
    heading = f"[{name} is a folder of {len(entries)} entries.]"
    return printable("\n".join([heading, *entries[:_MAX_ENTRIES], *more]))


def _remarks(page: Page) -> list[str]:
    remarks = []
    if page.lines and (page.first > 1 or page.last != page.total):
        total = "a huge file" if page.total is None else page.total
        onward = "" if page.last == page.total else f" Go on with offset={page.last + 1}."
        remarks.append(f"[Lines {page.first}-{page.last} of {total}.{onward}]")
    if page.cut:
        remarks.append(
            f"[Cut short: line {', '.join(map(str, page.cut))}. With limit=1 you get {PAGE_CHARACTERS:,} "
            "characters of a line; beyond that, use grep, or `cut -c` in the shell.]"
        )
    if page.codec != "utf-8":
        remarks.append(f"[Read as {page.codec}; edits keep that encoding.]")
    return remarks


def _knowledge(name: str, page: Page, before: str | None) -> dict[str, str]:
    """The file's hash once all of it has been read, in order; until then HASH:LINES for what has been."""
    if page.fingerprint is None or page.fingerprint == before:
        return {}
    fingerprint, _, lines = (before or "").partition(":")
    known = int(lines) if fingerprint == page.fingerprint else 0
    if page.first <= known + 1:
        known = max(known, min((line - 1 for line in page.cut if line > known), default=page.last))
    return {name: page.fingerprint if known == page.total else f"{page.fingerprint}:{known}"}
