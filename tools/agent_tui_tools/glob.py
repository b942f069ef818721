import posixpath
import re

from pydantic import Field

from agent_tui_sandboxes.needs import Need

from .base import Context, Prepared, Result, Tool
from .paths import locate_existing, root_note
from .reporting import report


class Glob(Tool):
    """List files by name, e.g. src/**/*.{ts,tsx}. A pattern without a slash matches at any depth. Skips
    ignored files."""

    tool_name = "glob"
    read_only = True

    pattern: str = Field(min_length=1, max_length=1000)
    path: str = Field(default=".", description="Folder to search")

    async def prepare(self, context: Context) -> Prepared:
        path, pattern = self.path, self.pattern
        # A walk never leaves its folder, so the plain start of such a pattern has to become the folder.
        if pattern.startswith(("/", "../")) and (plain := re.match(r"[^*?\[{]*/", pattern)):
            path, pattern = posixpath.join(path, plain[0]), "./" + pattern[plain.end() :]
        name = await locate_existing(context, path)
        title = self.pattern if self.path == "." else f"{self.pattern} in {name}"
        needs = [Need("read", name)]
        return Prepared(title=title, needs=needs, payload=(name, pattern + "**" * pattern.endswith("/")))

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return report(await context.files.glob(*prepared.payload), "files", root_note(context, self.path))
