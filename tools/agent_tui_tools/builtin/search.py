from pydantic import Field

from ..base import Context, Prepared, Result, Tool
from ..paths import locate_existing, root_note, search_needs
from .reporting import report


class Grep(Tool):
    """Search file contents, line by line, for a regular expression; start it with (?i) to ignore case.
    Gives path:line:text. Skips ignored and binary files. Prefer it to grep or rg in the shell."""

    tool_name = "grep"
    read_only = True

    pattern: str = Field(min_length=1, max_length=10_000)
    path: str = Field(default=".", description="File or folder")
    glob: str = Field(default="", max_length=1000, description="Only these files, e.g. *.py")
    context: int = Field(default=0, ge=0, description="Lines to show around each match")

    async def prepare(self, context: Context) -> Prepared:
        name = await locate_existing(context, self.path)
        title = self.pattern if name == "." else f"{self.pattern} in {name}"
        return Prepared(title=title, needs=await search_needs(context, name), payload=name)

    async def run(self, context: Context, prepared: Prepared) -> Result:
        found = await context.files.grep(
            prepared.payload, self.pattern, self.glob or None, min(self.context, 20)
        )
        return report(found, "matches", root_note(context, self.path))
