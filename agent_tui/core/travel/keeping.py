"""A session's checkpoints when it is exported, imported, moved or deleted. All of it blocks."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from agent_tui_sandboxes.checkpoints.collecting import collect_garbage, copy_checkpoints
from agent_tui_sandboxes.checkpoints.packs import imported_pack, write_pack
from agent_tui_sandboxes.redaction import Redactor
from agent_tui_sessions.events import Event
from agent_tui_sessions.store import SessionInfo, Store

from .history import checkpoints_of


def named_checkpoints(events: Iterable[Event]) -> set[str]:
    return {checkpoint for event in events for checkpoint in checkpoints_of(event)}


def pack_checkpoints(
    store: Store, info: SessionInfo, events: Iterable[Event], target: Path, redactor: Redactor
) -> list[str]:
    """Returns the paths whose content was left out: secret files, and files that hold a known key."""

    def holds_key(content: bytes) -> bool:
        text = content.decode(errors="replace")
        return redactor.redact_known(text) != text

    return write_pack(store.checkpoint_folder(info.project), named_checkpoints(events), target, holds_key)


def unpacked_checkpoints(
    store: Store, project: str, events: Iterable[Event], source: Path
) -> AbstractContextManager[None]:
    """Insert the events inside the block. A bad pack raises CheckpointError before anything is changed."""
    return imported_pack(store.checkpoint_folder(project), source, named_checkpoints(events))


def adopt_checkpoints(store: Store, info: SessionInfo, project: str) -> None:
    """Call it before a session goes on in another project than `info.project`."""
    if info.project != project:
        named = named_checkpoints(store.events(info.id))
        copy_checkpoints(store.checkpoint_folder(info.project), store.checkpoint_folder(project), named)


def drop_unused_checkpoints(store: Store, project: str) -> int:
    """Call it once sessions are deleted, outside any transaction. Returns the bytes freed."""

    def named() -> dict[str, set[str]]:
        rows = store.query("SELECT id FROM sessions WHERE project = ?", project)
        return {row["id"]: named_checkpoints(store.events(row["id"])) for row in rows}

    return collect_garbage(store.checkpoint_folder(project), named)
