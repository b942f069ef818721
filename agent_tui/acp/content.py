"""Text and diffs in the shapes that an editor shows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from acp import schema

from agent_tui.util.text import visible
from agent_tui_sandboxes.files.diffs import split_lines

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_RANGES = re.compile(r"@@ -\d+,(\d+) \+(\d+),(\d+) @@")
_NO_FILE = "/dev/null"


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def markdown(text: str) -> list[Content]:
    return [schema.ContentToolCallContent(content=text_block(text))] if text else []


def verbatim(text: str) -> list[Content]:
    """Editors render Markdown, in which output could otherwise show links and fetch images."""
    return markdown(fenced(text) if text.strip() else "")


def fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    body = text.removesuffix("\n")
    return f"{fence}\n{body}\n{fence}"


@dataclass
class _Hunk:
    name: str
    is_new_file: bool
    line: int
    lines_left: int  # of both sides together
    old: str = ""
    new: str = ""
    mark: str = ""  # of the last line

    def add(self, line: str) -> None:
        if line.startswith("\\ No newline"):
            self.old = self.old if self.mark == "+" else self.old.removesuffix("\n")
            self.new = self.new if self.mark == "-" else self.new.removesuffix("\n")
            return
        self.mark = line[0]
        self.old += "" if self.mark == "+" else line[1:]
        self.new += "" if self.mark == "-" else line[1:]
        self.lines_left -= 1 if self.mark in "+-" else 2


def edits(diff: str, paths: Iterable[str], root: Path) -> tuple[list[Content], list[schema.ToolCallLocation]]:
    """Each hunk's old and new text, and where it is. They come from the logged diff, which is redacted."""
    # A diff's header drops the leading slash of a path in an added folder.
    places = {path.lstrip("/"): str(root / path) for path in paths}
    content: list[Content] = []
    lines: dict[str, int | None] = {}
    for hunk in _hunks(diff):
        path = places.get(hunk.name, str(root / hunk.name))
        old = None if hunk.is_new_file else hunk.old
        content.append(schema.FileEditToolCallContent(path=path, old_text=old, new_text=hunk.new))
        lines.setdefault(path, hunk.line)
    for path in places.values():
        lines.setdefault(path, None)
    return content, [schema.ToolCallLocation(path=path, line=line) for path, line in lines.items()]


def remarks(diff: str) -> list[Content]:
    """What old and new text cannot show, such as that a file is moved or deleted."""
    return verbatim(visible("\n".join(re.findall(r"(?m)^\\ (?!No newline)(.*)", diff))))


def _hunks(diff: str) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    source = target = ""
    for line in split_lines(diff):
        if ranges := _RANGES.match(line):
            old_count, start, new_count = map(int, ranges.groups())
            name = (source if target == _NO_FILE else target)[2:]
            hunks.append(_Hunk(name, source == _NO_FILE, max(start, 1), old_count + new_count))
        elif line.startswith("\\ ") and not line.startswith("\\ No newline"):
            continue  # a remark, such as that the rest is not shown
        elif hunks and (hunks[-1].lines_left > 0 or line.startswith("\\")):
            hunks[-1].add(line)
        elif line.startswith("--- "):
            source = line[4:-1]
        elif line.startswith("+++ "):
            target = line[4:-1]
    return hunks
