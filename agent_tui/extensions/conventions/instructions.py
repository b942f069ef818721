"""AGENTS.md files, and which of them the model has been told."""

import html
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui_sandboxes.files.handle import Files
from agent_tui_sessions.events import Briefed, Compacted, Note
from agent_tui_sessions.journal import Journal

from .imports import Importer
from .reading import read_text, shortened

TOPIC = "instructions"
NAMES = ("AGENTS.md", "CLAUDE.md")
USER = "the user, for every project"
MAX_CHARACTERS = 32_000
# What lies in these was written by strangers.
_DEPENDENCIES = {"node_modules", "site-packages", "vendor", ".venv", ".git"}
_BLOCK = re.compile(r'^<instructions from="([^"]*)">\n(.*?)\n</instructions>', re.DOTALL | re.MULTILINE)


def folders_down_to(folder: Path, root: Path) -> list[Path]:
    if not folder.is_relative_to(root):
        return []
    return [place for place in (*reversed(folder.parents), folder) if place.is_relative_to(root)]


def is_dependency(folder: Path, root: Path) -> bool:
    return not _DEPENDENCIES.isdisjoint(folder.relative_to(root).parts)


def has_instructions(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in NAMES)


async def of_the_user(files: Files, warn: Callable[[str], None]) -> dict[str, str]:
    found = await _first_in(paths.config_folder(), files, warn, is_own=True)
    return {USER: found[1]} if found else {}


async def of_folders(folders: Iterable[Path], files: Files, warn: Callable[[str], None]) -> dict[str, str]:
    """By path, the outermost first."""
    found = [await _first_in(folder, files, warn) for folder in sorted(set(folders))]
    return {files.workspace.display(path): text for path, text in filter(None, found)}


async def _first_in(
    folder: Path, files: Files, warn: Callable[[str], None], is_own: bool = False
) -> tuple[Path, str] | None:
    for path in filter(os.path.lexists, (folder / name for name in NAMES)):
        try:
            text = await read_text(path, None if is_own else files, warn)
        except UsageError as error:
            warn(str(error))
            continue
        if text:
            text = shortened(text, MAX_CHARACTERS, path, warn)
            return path, await Importer(files, warn).expand(path, text, is_own)
    return None


def contained(text: str) -> str:
    """The text, unable to end its block."""
    return text.replace("</instructions>", "<\\/instructions>")


def render(texts: Mapping[str, str]) -> str:
    return "\n".join(
        f'<instructions from="{html.escape(source)}">\n{text}\n</instructions>'
        for source, text in texts.items()
    )


def told(journal: Journal) -> dict[str, str]:
    """What the model has of each source. The log knows this after a resume, rewind or summary too."""
    texts: list[tuple[int, str]] = []
    prompt = None
    for event in journal.state.events:
        if isinstance(event, Note) and event.topic == TOPIC:
            texts.append((event.seq, event.text))
        elif isinstance(event, Briefed) and (prompt is None or event.prompt != prompt.prompt):
            prompt = event
        elif isinstance(event, Compacted) and event.kind == "summary":
            texts = [(seq, text) for seq, text in texts if seq > event.upto_seq]
    if prompt:
        texts.append((prompt.seq, journal.store.blob(prompt.prompt).decode()))
    return {html.unescape(source): body for _, text in sorted(texts) for source, body in _BLOCK.findall(text)}
