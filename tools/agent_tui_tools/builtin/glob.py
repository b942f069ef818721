import posixpath
import re

from pydantic import Field

from ..base import Context, Prepared, Result, Tool
from ..paths import locate_existing, root_note, search_needs
from .reporting import report


class Glob(Tool):
    """List files by name, e.g. src/**/*.{ts,tsx}. A pattern without a slash matches at any depth. Skips
    ignored files."""

    tool_name = "glob"
    read_only = True

    pattern: str = Field(min_length=1, max_length=1000)
    path: str = Field(default=".", description="Folder to search")

    async def prepare(self, context: Context) -> Prepared:
        path, pattern = self._split(context)
        name = await locate_existing(context, path)
        title = self.pattern if self.path == "." else f"{self.pattern} in {name}"
        needs = await search_needs(context, name)
        return Prepared(title=title, needs=needs, payload=(name, pattern + "**" * pattern.endswith("/")))

    def _split(self, context: Context) -> tuple[str, str]:
        """A walk never leaves its folder, so the plain start of `../x/*` has to become the folder."""
        if not self.pattern.startswith(("/", "../")):
            return self.path, self.pattern
        # The name of a root may hold brackets.
        roots = "|".join(re.escape(str(root)) + "(?=/)" for root in context.files.workspace.roots)
        plain = re.match(rf"(?:{roots})?[^*?\[{{]*/", self.pattern)
        assert plain, "the pattern starts with a folder"
        return posixpath.join(self.path, plain[0]), "./" + self.pattern[plain.end() :]

    async def run(self, context: Context, prepared: Prepared) -> Result:
        return report(await context.files.glob(*prepared.payload), "files", root_note(context, self.path))
