"""A backup without the checkpointed files that hold a known secret."""

from functools import cache
from pathlib import Path

from agent_tui.config.redaction import export_redactor
from agent_tui_sandboxes.checkpoints.garbage_collection import files_without
from agent_tui_sessions.backup import back_up
from agent_tui_sessions.store import Store


def write_backup(store: Store, path: Path) -> tuple[int, int]:
    """Returns the number of sessions, and of the versions of files that were left out."""
    left_out: list[int] = []

    @cache
    def wanted_files(folder: Path) -> set[Path]:
        redactor = export_redactor(*{info.workspace for info in store.sessions(folder.name)})
        files, count = files_without(folder, lambda content: bool(redactor.known_in(content)))
        left_out.append(count)
        return files

    return back_up(store, path, lambda file: file in wanted_files(file.parents[2])), sum(left_out)
