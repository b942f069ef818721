"""The `write_file` tool: creates a file or replaces all of one."""

import asyncio
import re

from ..base import Context, Display, Prepared, ShortSchema, ToolError, Traits
from ..editing.file_change import Rewrite, RewriteTool, TextFile, require_read, styled

# A comment such as `# ... rest of the file unchanged`, which stands for lines that were left out.
_PLACEHOLDER = re.compile(
    r"(?im)^[ \t]*(?:#|//|\{?/\*|<!--|--)(?=.{0,80}\b(?:rest of|existing|previous|other|remaining)\b)"
    r"(?=.{0,80}(?:\.\.\.|…|unchanged|the same|as before|rest of the (?:file|code))).{0,100}$"
)


class WriteFile(RewriteTool):
    """Create a file and its folders, or replace one that you have read in full. To change part of a
    file, use edit_file."""

    tool_name = "write_file"
    tool_display = Display(kind="edit", label="write", edit_argument="content")
    tool_traits = Traits(
        edits_files=True,
        contained=True,
        client_editable=("content",),
        replay="compare",
        short_schema=ShortSchema(
            "Create or change a file. Give its whole content, from first line to last.",
            ("path", "content"),
            position=3,
        ),
    )

    content: str

    async def prepare(self, context: Context) -> Prepared:
        file = await TextFile.load(context, self.path)
        require_read(context, file, "use edit_file")
        _refuse_placeholders(file, self.content)
        return await asyncio.to_thread(lambda: Rewrite(file, styled(file, self.content)).prepared())


def _refuse_placeholders(file: TextFile, content: str) -> None:
    old = file.text or ""
    for found in _PLACEHOLDER.finditer(content):
        line = found[0].strip()
        if line not in old and len(content) < len(old):
            raise ToolError(
                f"Nothing was written: `{line[:80]}` would replace the lines that it stands for. "
                "Give the whole file, or use edit_file."
            )
