"""Writes a session to a file, as Markdown, HTML or an archive, or the whole store as a backup."""

from functools import cache
from pathlib import Path

from agent_tui.config.redaction import export_redactor
from agent_tui.reports.html import to_html
from agent_tui.reports.transcript import to_markdown
from agent_tui_sandboxes.checkpoints.garbage_collection import files_without, unpack_objects
from agent_tui_sessions.archives import atomic_write
from agent_tui_sessions.backup import back_up
from agent_tui_sessions.errors import SessionError
from agent_tui_sessions.store import SessionInfo, Store

from .bundle import write_bundle

_DOCUMENTS = {".md": to_markdown, ".markdown": to_markdown, ".html": to_html, ".htm": to_html}


def export_session(store: Store, info: SessionInfo, path: Path, overwrite: bool = False) -> list[str]:
    """Writes a session in the format that the path's suffix picks. Returns notices for the user."""
    if path.exists() and not overwrite:
        raise SessionError(f"{path} exists. Give another name.")
    render = _DOCUMENTS.get(path.suffix.lower())
    if render is None:
        return write_bundle(store, info, path)
    document = render(info, store.events(info.id))
    with atomic_write(path) as file:
        file.write(document.encode())
    return []


def write_backup(store: Store, path: Path) -> tuple[int, int]:
    """Writes a backup of the whole store.

    Returns how many sessions it holds, and how many file versions were left out for holding a secret.
    """
    left_out: list[int] = []

    @cache
    def wanted_files(folder: Path) -> set[Path]:
        redactor = export_redactor(*{info.workspace for info in store.sessions(folder.name)})
        files, count = files_without(folder, lambda content: bool(redactor.known_in(content)))
        left_out.append(count)
        return files

    sessions = back_up(store, path, lambda file: file in wanted_files(file.parents[2]), unpack_objects)
    return sessions, sum(left_out)
