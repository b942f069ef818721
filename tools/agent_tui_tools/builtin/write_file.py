import asyncio
import re

from ..base import Context, Prepared, ToolError
from ..editing.file_change import FileTool, Rewrite, TextFile
from ..editing.style import as_shown, ending_at, restyle

# A comment such as `# ... rest of the file unchanged`, which stands for lines that were left out.
_PLACEHOLDER = re.compile(
    r"(?im)^[ \t]*(?:#|//|\{?/\*|<!--|--)(?=.{0,80}\b(?:rest of|existing|previous|other|remaining)\b)"
    r"(?=.{0,80}(?:\.\.\.|…|unchanged|the same|as before|rest of the (?:file|code))).{0,100}$"
)


class WriteFile(FileTool):
    """Create a file and its folders, or replace one that you have read in full. To change part of a
    file, use edit_file."""

    tool_name = "write_file"

    content: str

    async def prepare(self, context: Context) -> Prepared:
        file = await TextFile.load(context, self.path)
        require_read(context, file, "use edit_file")
        _refuse_abridged(file, self.content)
        return await asyncio.to_thread(lambda: Rewrite(file, styled(file, self.content)).prepared())


def require_read(context: Context, file: TextFile, alternative: str) -> None:
    """A file is replaced whole only by a model that knows what is in it."""
    seen = context.seen.get(file.name)
    if file.text and file.fingerprint != seen:
        is_stale = seen and not seen.startswith(file.fingerprint or "")
        why = "has changed since you read it" if is_stale else "exists, and you have not read all of it"
        raise ToolError(f"{file.name} {why}, so nothing was written. Read it first, or {alternative}.")


def _refuse_abridged(file: TextFile, content: str) -> None:
    old = file.text or ""
    for found in _PLACEHOLDER.finditer(content):
        line = found[0].strip()
        if line not in old and len(content) < len(old):
            raise ToolError(
                f"Nothing was written: `{line[:80]}` would replace the lines that it stands for. "
                "Give the whole file, or use edit_file."
            )


def styled(file: TextFile, content: str) -> str:
    """New content for a file, with the line endings that the file has."""
    old = file.text
    content = content.removeprefix("\ufeff") if file.encoding.mark else content
    if not old or ("\r\n" in content and "\r\n" not in old):
        return content
    shown, content = as_shown(old), content.replace("\r\n", "\n")
    body, old_body = content.removesuffix("\n"), shown.removesuffix("\n")
    # A last line that stays keeps its ending, or its lack of one, unless that is the whole change.
    if body and body != old_body and body.rpartition("\n")[2] == old_body.rpartition("\n")[2]:
        content = body + shown[len(old_body) :]
    return restyle(old, shown, content, ending_at(old, len(old)))
