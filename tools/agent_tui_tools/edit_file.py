import asyncio

from agent_tui_sandboxes.diffs import split_hunks, unified
from agent_tui_sandboxes.encoding import printable
from agent_tui_sandboxes.redaction import has_mark

from .base import Context, Prepared, ToolError
from .changing import ChangesAFile, Rewrite, TextFile, echo
from .paths import missing
from .splicing import splice


class EditFile(ChangesAFile):
    """Replace old_string with new_string in a file. old_string must match one place only, unless
    replace_all is set: copy it exactly, without line numbers, with just enough neighbouring lines to be
    unique. Line endings and encoding are kept for you. There is no need to read the file afterwards."""

    tool_name = "edit_file"

    old_string: str
    new_string: str
    replace_all: bool = False

    async def prepare(self, context: Context) -> Prepared:
        file = await TextFile.load(context, self.path)
        if not self.old_string:
            if file.text:
                raise ToolError("old_string is empty. To insert, give the line next to the place in both.")
            return Rewrite(file, self.new_string).prepared()
        if file.text is None:
            raise await missing(context, self.path)
        is_known = context.seen.get(file.name) == file.fingerprint
        return await asyncio.to_thread(self._edit, file, file.text, is_known)

    def _edit(self, file: TextFile, text: str, is_known: bool) -> Prepared:
        if has_mark(self.old_string) and not has_mark(text):
            raise ToolError(
                "old_string holds a redaction mark, but the file holds the secret that it stands for. "
                "Edit the text before or after it, and leave the mark out."
            )
        spliced = splice(text, self.old_string, self.new_string, self.replace_all)
        if spliced.text == text:
            raise ToolError(
                "This edit changes nothing: new_string is the same as the text that it replaces. "
                "(To convert line endings, use the shell.)"
            )
        remark = f" Replaced {spliced.count} places." if spliced.count > 1 else ""
        if spliced.leniency:
            hunks = printable("".join(split_hunks(unified(file.name, text, spliced.text))))
            remark += f" old_string matched but for its {spliced.leniency}. Check the result:\n{echo(hunks)}"
        return Rewrite(file, spliced.text, remark, is_known).prepared()
