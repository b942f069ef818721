"""What the model is told of skills: a line each in the prompt, and their files on request."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from agent_tui.errors import UsageError
from agent_tui.util.text import one_line
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sandboxes.secrets.detection import is_secret_path
from agent_tui_tools.base import ToolError

from .library import MAX_DESCRIPTION, Entry, read_text

SOURCE = "skills"
MAX_LISTING = 8000
MAX_FILE = 60_000
_SHORTEST = 80  # characters that a description keeps
_MOST_FILES = 50


def listing(skills: Sequence[Entry]) -> str:
    """The list for the prompt. With many skills the lines get shorter, and then some are left out."""
    width = min(MAX_DESCRIPTION, max(_SHORTEST, MAX_LISTING // len(skills)))
    shown = skills[: MAX_LISTING // width]
    lines = ["When one of these fits the task, first read it with the skill tool:"]
    lines += [one_line(f"- {skill.name}: {skill.description}", width) for skill in shown]
    if len(shown) < len(skills):
        lines.append(f"There are {len(skills) - len(shown)} more. The skill tool names them, given `?`.")
    return "\n".join(lines)


async def body_of(skill: Entry, files: Files) -> str:
    folder = skill.path.parent
    names = await asyncio.to_thread(lambda: list(islice(_bundled(folder), _MOST_FILES)))
    if not names:
        return skill.body
    where = (
        "They lie outside the workspace, so copy a script in to run it."
        if skill.is_own
        else f"They lie in {files.workspace.display(folder)}/"
    )
    return f"{skill.body}\n\nIts files, to read with `file`: {', '.join(map(one_line, names))}. {where}"


async def file_of(skill: Entry, name: str, files: Files) -> str:
    folder = Path(os.path.realpath(skill.path.parent))
    path = Path(os.path.realpath(folder / name.replace("\0", "")))
    if not path.is_relative_to(folder) or is_secret_path(path.relative_to(folder).as_posix()):
        raise ToolError(f"{name} is not a file of the skill {skill.name}. Name one that the skill lists.")
    notes: list[str] = []
    try:
        text = await read_text(path, None if skill.is_own else files, notes.append)
    except UsageError as error:
        raise ToolError(str(error)) from error
    if len(text) > MAX_FILE:
        notes.insert(0, f"Cut here: the file has {len(text) - MAX_FILE:,} more characters.")
    return text[:MAX_FILE] + "".join(f"\n[{note}]" for note in notes)


def _bundled(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__", "node_modules")))
        for name in sorted(names):
            if name != "SKILL.md" and not name.startswith("."):
                yield Path(parent, name).relative_to(folder).as_posix()
