"""Parses OpenAI's `*** Begin Patch` format."""

import re
from dataclasses import dataclass, field

from ..base import ToolError

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*\S)\s*")
_MOVE = re.compile(r"\*\*\* Move to:(.*\S)\s*")
_LINE_NUMBERS = re.compile(r"@@ -\d+(,\d+)? \+\d+(,\d+)? @@")
_EXAMPLE = f"""\
{_BEGIN}
*** Update File: app.py
@@ def main():
     unchanged()
-    old()
+    new()
*** Add File: notes.txt
+first line
*** Delete File: unused.py
{_END}"""


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)  # the `@@` lines' text, outermost first
    lines: list[str] = field(default_factory=list)  # each with its mark; an empty one is blank context
    at_end: bool = False

    def side(self, marks: str) -> list[str]:
        """The lines that have one of these marks, without it."""
        return [line[1:] for line in self.lines if (line[:1] or " ") in marks]


@dataclass
class Section:
    """What a patch says about one file."""

    action: str  # Add, Update or Delete
    path: str
    move_to: str | None = None
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def content(self) -> str:
        """Of an added file."""
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side("+ "))


def parse_patch(patch: str) -> list[Section]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if lines[0].strip() != _BEGIN:
        raise _malformed(f"The first line must be `{_BEGIN}`")
    if lines[-1].strip() != _END:
        raise _malformed(f"The last line must be `{_END}`. If it was cut off, send less in one call")
    sections: list[Section] = []
    for number, line in enumerate(lines[1:-1], 2):
        if header := _HEADER.fullmatch(line):
            sections.append(Section(header[1], header[2].strip()))
        elif line.rstrip() in (_BEGIN, _END) or not (sections or line.strip()):
            continue
        elif not (sections and _add_line(sections[-1], line)):
            raise _malformed(f"Line {number} of the patch does not belong there: {line[:200]!r}")
    if not sections:
        raise _malformed("The patch names no file")
    for section in sections:
        _finish(section)
    return sections


def _add_line(section: Section, line: str) -> bool:
    """False if the line cannot stand here."""
    is_update, hunks = section.action == "Update", section.hunks
    if section.action == "Delete":
        return not line.strip()
    if is_update and not (hunks or section.move_to) and (move := _MOVE.fullmatch(line)):
        section.move_to = move[1].strip()
    elif is_update and line.startswith("@@"):
        if not hunks or hunks[-1].lines:
            hunks.append(Hunk())
        anchor = "" if _LINE_NUMBERS.match(line) else line[2:].rstrip().removesuffix("@@")
        hunks[-1].anchors += [anchor.removeprefix(" ")] if anchor.strip() else []
    elif line.rstrip() == _END_OF_FILE and hunks:
        hunks[-1].at_end = True
    elif not line or line[0] in ("+- " if is_update else "+"):
        if not hunks:
            hunks.append(Hunk())
        hunks[-1].lines.append(line)
    else:
        return False
    return True


def _finish(section: Section) -> None:
    for hunk in section.hunks:
        # Empty lines at the end only separate it from what follows.
        while hunk.lines and not hunk.lines[-1]:
            hunk.lines.pop()
    section.hunks = [hunk for hunk in section.hunks if hunk.lines]
    if section.action == "Update" and not (section.hunks or section.move_to):
        raise _malformed(f"The update of {section.path} has no lines")


def _malformed(problem: str) -> ToolError:
    return ToolError(f"{problem}. Nothing was changed. A patch looks like this:\n{_EXAMPLE}")
