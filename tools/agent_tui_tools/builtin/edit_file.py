"""The `edit_file` tool: replaces a string in a file."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from agent_tui_sandboxes.files.diffs import split_hunks, split_lines, unified
from agent_tui_sandboxes.secrets.redaction import has_mark
from agent_tui_sandboxes.util.encoding import printable

from ..base import Context, Display, Prepared, ShortSchema, ToolError, Traits
from ..editing.file_change import Rewrite, RewriteTool, TextFile, echo
from ..editing.replace import Spliced, splice
from ..editing.style import ending_at
from ..paths import missing

MAX_EDITS = 200


class Edit(BaseModel, extra="forbid", frozen=True, defer_build=True):
    """One of the further edits in a call that makes several."""

    old_string: str
    new_string: str
    replace_all: bool = False
    expected_replacements: int | None = None


class EditFile(RewriteTool):
    """Replace old_string with new_string in a file. old_string must match one place only, unless
    replace_all is set: copy it exactly, without line numbers, with just enough neighbouring lines to be
    unique. Line endings and encoding are kept for you. There is no need to read the file afterwards."""

    tool_name = "edit_file"
    tool_display = Display(kind="edit", label="edit", edit_argument="new_string")
    tool_traits = Traits(
        edits_files=True,
        contained=True,
        client_editable=("old_string", "new_string"),
        replay="compare",
        short_schema=ShortSchema(
            "Change a long file: replace old_string, copied exactly, with new_string.",
            ("path", "old_string", "new_string"),
            position=4,
        ),
    )

    old_string: str
    new_string: str
    replace_all: bool = False
    # Not declared to the model: other agents' edit tools are translated to these.
    expected_replacements: SkipJsonSchema[int | None] = None
    more_edits: SkipJsonSchema[list[Edit]] = Field(default=[], max_length=MAX_EDITS - 1)
    insert_after: SkipJsonSchema[int | Literal["end"] | None] = None  # a line's number; 0 for the top

    async def prepare(self, context: Context) -> Prepared:
        file = await TextFile.load(context, self.path)
        if file.text is None and (self.old_string or self.insert_after not in (None, 0, "end")):
            raise await missing(context, self.path)
        is_known = not file.text or context.seen.get(file.name) == file.fingerprint
        return await asyncio.to_thread(self._edit, file, is_known)

    def parts(self, prepared: Prepared) -> Sequence["EditFile"]:
        return self._edits() if self.more_edits else ()

    def _edits(self) -> list["EditFile"]:
        more = (EditFile(path=self.path, **it.model_dump(exclude_none=True)) for it in self.more_edits)
        return [self.model_copy(update={"more_edits": []}), *more]

    def _edit(self, file: TextFile, is_known: bool) -> Prepared:
        text = file.text or ""
        results: list[Spliced] = []
        edits = self._edits()
        for number, edit in enumerate(edits, 1):
            try:
                results.append(edit._apply(text))
            except ToolError as error:
                if len(edits) == 1:
                    raise
                raise ToolError(f"Edit {number} of {len(edits)} failed, so none was made. {error}") from None
            text = results[-1].text
        places = sum(result.count for result in results)
        remark = f" Replaced {places} places." if places > 1 else ""
        if leniency := next(filter(None, (result.leniency for result in results)), ""):
            hunks = printable("".join(split_hunks(unified(file.name, file.text, text))))
            remark += f" old_string matched but for its {leniency}. Check the result:\n{echo(hunks)}"
        return Rewrite(file, text, remark, is_known).prepared()

    def _apply(self, text: str) -> Spliced:
        if self.insert_after is not None:
            return Spliced(self._inserted(text, self.insert_after), 1, "")
        if not self.old_string:
            if text:
                raise ToolError("old_string is empty. To insert, give the line next to the place in both.")
            return Spliced(self.new_string, 1, "")
        if has_mark(self.old_string) and not has_mark(text):
            raise ToolError(
                "old_string holds a redaction mark, but the file holds the secret that it stands for. "
                "Edit the text before or after it, and leave the mark out."
            )
        expected = self.expected_replacements
        spliced = splice(text, self.old_string, self.new_string, self.replace_all or (expected or 0) > 1)
        if expected not in (None, spliced.count):
            raise ToolError(
                f"old_string matches {spliced.count} places, not the {expected} that you expected, "
                "so nothing was changed."
            )
        if spliced.text == text:
            raise ToolError(
                "This edit changes nothing: new_string is the same as the text that it replaces. "
                "(To convert line endings, use the shell.)"
            )
        return spliced

    def _inserted(self, text: str, after: int | Literal["end"]) -> str:
        """The text with `new_string` inserted: as whole lines after line `after`, or as it is at the end."""
        if self.old_string:
            raise ToolError("Give old_string or a place to insert at, not both.")
        lines = split_lines(text)
        if after != "end" and not 0 <= after <= len(lines):
            raise ToolError(f"There is no line {after} to insert after: the file has {len(lines)} lines.")
        position = len(text) if after == "end" else sum(map(len, lines[:after]))
        ending = ending_at(text, position)
        new = self.new_string.replace("\r\n", "\n").replace("\n", ending)
        if after != "end":
            is_open = position > 0 and text[position - 1] != "\n"
            new = ending + new.removesuffix(ending) if is_open else new.removesuffix(ending) + ending
        return text[:position] + new + text[position:]
