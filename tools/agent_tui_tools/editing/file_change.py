"""What the editing tools share: loading a text file, preparing its diff, and writing it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agent_tui_sandboxes.files.diffs import apply_hunks, count_changes, split_hunks, unified
from agent_tui_sandboxes.files.handle import fingerprint_of
from agent_tui_sandboxes.files.pages import clip_line
from agent_tui_sandboxes.needs import Need
from agent_tui_sandboxes.secrets.redaction import count_marks
from agent_tui_sandboxes.util.encoding import Encoding, detect, line_end, printable

from ..base import Context, FileTool, Prepared, Result, ToolError
from ..paths import root_note
from .style import as_shown, ending_at, restyle

_MAX_ECHO = 4000  # characters of a diff that are repeated to the model


@dataclass(frozen=True)
class TextFile:
    """A file's decoded text, and what is needed to write it back in the same encoding."""

    name: str
    text: str | None = None  # None if the file does not exist
    fingerprint: str | None = None
    encoding: Encoding = field(default_factory=Encoding)
    line_end: str = "\n"  # a file whose lines end in a lone carriage return has line feeds in `text`

    @classmethod
    async def load(cls, context: Context, path: str) -> "TextFile":
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder. Give a file's path; its folders are made as needed.")
        name = await context.files.locate(path, writing=True)
        data = await context.files.read(name)
        if data is None:
            return cls(name)
        encoding = detect(data)
        if encoding is None:
            raise ToolError(f"{name} is a binary file, which the file tools do not change. Use the shell.")
        text = encoding.decode(data)
        end = line_end(text)
        return cls(name, text.replace(end, "\n"), fingerprint_of(data), encoding, end)

    def encode(self, text: str) -> bytes:
        return self.encoding.encode(text.replace("\n", self.line_end))


@dataclass(frozen=True)
class Rewrite:
    """A file and the new text that it is to get."""

    file: TextFile
    text: str
    remark: str = ""  # for the model
    is_known: bool = True  # whether the model knows all of `text`

    def check(self) -> None:
        if count_marks(self.text) > count_marks(self.file.text or ""):
            raise ToolError(
                "The new text holds a redaction mark. It stands for a secret that you were not shown, and "
                "writing it would destroy the real value. Use edit_file on the text around it."
            )
        self.file.encode(self.text)  # fails before anyone is asked, if the encoding lacks a character

    def prepared(self) -> Prepared:
        self.check()
        file = self.file
        return Prepared(
            title=file.name,
            # No one is asked to approve a write that changes nothing.
            needs=[Need("read" if self.text == file.text else "write", file.name)],
            diff=printable(unified(file.name, file.text, self.text)),
            hashes={file.name: file.fingerprint},
            payload=self,
        )


class RewriteTool(FileTool):
    """The base of `write_file` and `edit_file`: writes the `Rewrite` that `prepare` made."""

    async def run(self, context: Context, prepared: Prepared) -> Result:
        rewrite: Rewrite = prepared.payload
        file = rewrite.file
        if rewrite.text == file.text:
            return Result(f"{file.name} is unchanged.{rewrite.remark}")
        data = file.encode(rewrite.text)
        await context.files.write(file.name, data, expected=file.fingerprint)
        added, removed = count_changes(prepared.diff)
        verb = "Created" if file.text is None else "Changed"
        return Result(
            f"{verb} {file.name} (+{added} -{removed} lines).{rewrite.remark}{root_note(context, self.path)}",
            details={"path": file.name, "added": added, "removed": removed},
            seen={file.name: fingerprint_of(data)} if rewrite.is_known else {},
        )

    def keep_hunks(self, prepared: Prepared, hunks: Sequence[int]) -> Prepared:
        rewrite: Rewrite = prepared.payload
        left_out = [hunk for number, hunk in enumerate(split_hunks(prepared.diff)) if number not in hunks]
        if not left_out:
            return prepared
        if rewrite.file.text is None:
            raise ToolError(f"The user kept no part of {rewrite.file.name}, so it was not created.")
        text = apply_hunks(rewrite.file.text, rewrite.text, hunks)
        remark = f"\nThe user left out these hunks, which were NOT applied:\n{echo(''.join(left_out))}"
        return replace(rewrite, text=text, remark=remark, is_known=False).prepared()


def echo(diff: str) -> str:
    """A diff, shortened for showing to the model."""
    return clip_line(diff.replace("\r\n", "\n").rstrip("\n"), width=_MAX_ECHO)


def require_read(context: Context, file: TextFile, alternative: str) -> None:
    """Refuses to replace a whole file unless the model has read its current content."""
    seen = context.seen.get(file.name)
    if file.text and file.fingerprint != seen:
        is_stale = seen and not seen.startswith(file.fingerprint or "")
        why = "has changed since you read it" if is_stale else "exists, and you have not read all of it"
        raise ToolError(f"{file.name} {why}, so nothing was written. Read it first, or {alternative}.")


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
