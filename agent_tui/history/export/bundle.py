"""Writes and imports the archive that holds a session with its blobs, command output and checkpoints."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import Any

from agent_tui.config.redaction import export_redactor
from agent_tui.core.log_redaction import redacted, withhold_secret_files
from agent_tui.util.text import one_line
from agent_tui_sandboxes.checkpoints.objects import CheckpointError
from agent_tui_sandboxes.secrets.redaction import Redactor
from agent_tui_sandboxes.workspace import Workspace
from agent_tui_sessions.archives import BadArchive, Format, read_archive, write_archive
from agent_tui_sessions.errors import SessionError, explained
from agent_tui_sessions.events import Event
from agent_tui_sessions.journal import info_after
from agent_tui_sessions.store import OUTPUT_NAME, SessionInfo, Store

from ..checkpoint_storage import pack_checkpoints, share_checkpoints, unpacked_checkpoints
from .sanitize_import import sanitize
from .validate_import import blobs_named, check_log, read_log

LOG = "events.jsonl"
PACK = "checkpoints.pack"
OUTPUT = f"output/{OUTPUT_NAME}"
BUNDLE = Format(
    name="agent-tui-session",
    version=2,
    command="agent-tui sessions export",
    members=r"events\.jsonl|checkpoints\.pack|blobs/[0-9a-f]{64}|" + OUTPUT,
    max_members=200_000,
    max_bytes=4 * 2**30,
)
MAX_BLOB_BYTES = 64 * 2**20


def write_bundle(store: Store, info: SessionInfo, path: Path) -> list[str]:
    """Writes the session's archive. Returns notices for the user."""
    redactor = export_redactor(info.workspace)
    withheld = withhold_secret_files(store.events(info.id))
    events = [redacted(event, redactor, store.blob) for event in withheld.events]
    with (
        explained(store.folder),
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=store.folder) as scratch,
    ):
        pack = Path(scratch, PACK)
        left_out = pack_checkpoints(store, info, events, pack, redactor)
        header = {"id": info.id, "title": redactor.redact(info.title)}
        write_archive(path, BUNDLE, header, _members(store, info, events, pack, redactor))
    secret = sorted({*left_out, *withheld.paths})
    return [f"Left out as secret: {', '.join(secret)}."] if secret else []


def _members(
    store: Store, info: SessionInfo, events: Sequence[Event], pack: Path, redactor: Redactor
) -> Iterator[tuple[str, bytes | Path]]:
    yield LOG, "".join(f"{event.model_dump_json()}\n" for event in events).encode()
    yield PACK, pack
    for digest in sorted({digest for event in events for digest in blobs_named(event)}):
        yield f"blobs/{digest}", store.blob(digest)
    if store.depot:
        store.depot.fetch_output(info.id)
    output = store.output_folder(info.id)
    logs = [
        file for file in output.rglob("*.log") if re.fullmatch(OUTPUT, f"output/{file.relative_to(output)}")
    ]
    for folder, files in groupby(
        sorted(logs, key=lambda it: (it.parent, int(it.stem))), lambda it: it.parent
    ):
        shift = 0  # each file is named after its offset in the command's output
        for file in files:
            saved = file.read_bytes()
            clean = os.fsencode(redactor.redact(os.fsdecode(saved)))
            yield f"output/{folder.relative_to(output)}/{int(file.stem) + shift}.log", clean
            shift += len(clean) - len(saved)


def import_session(store: Store, workspace: Workspace, path: Path) -> tuple[SessionInfo, list[str]]:
    """Adds the session to this workspace, as its newest. Returns it, and what the user should be told."""
    with explained(store.folder), tempfile.TemporaryDirectory(prefix=".scratch-", dir=store.folder) as name:
        scratch = Path(name)
        manifest = read_archive(path, BUNDLE, scratch)
        try:
            events = _checked_events(manifest, scratch)
            _refuse_if_present(store, manifest["id"])
            events, notes = sanitize(events, workspace.root)
            _add(store, workspace, manifest, events, scratch)
        except (ValueError, CheckpointError) as error:
            raise BadArchive(path, str(error).rstrip(".")) from error
    return store.find(manifest["id"]), notes


def _checked_events(manifest: dict[str, Any], scratch: Path) -> list[Event]:
    if not isinstance(manifest.get("id"), str) or not re.fullmatch("[0-9a-f]{12}", manifest["id"]):
        raise ValueError("its session's id is malformed")
    if not isinstance(manifest.get("title"), str) or not {LOG, PACK} <= manifest["files"].keys():
        raise ValueError("its title, log or checkpoints are missing")

    def blob(digest: str) -> bytes:
        name = f"blobs/{digest}"
        if manifest["files"].get(name) != digest or (scratch / name).stat().st_size > MAX_BLOB_BYTES:
            raise ValueError("names a blob that is missing, altered or too large")
        return (scratch / name).read_bytes()

    events = read_log(scratch / LOG)
    check_log(events, blob)
    return events


def _refuse_if_present(store: Store, session_id: str) -> None:
    if store.has(session_id):
        raise SessionError(
            f"Session {session_id} is already here, and was left as it is. "
            f"To replace it, run `agent-tui sessions delete {session_id}` first."
        )


def _add(
    store: Store, workspace: Workspace, manifest: dict[str, Any], events: Sequence[Event], scratch: Path
) -> None:
    project = store.project_at(workspace.root, workspace.identity)
    title = one_line(manifest["title"])
    info = reduce(info_after, events, SessionInfo(manifest["id"], project, title=title, created=events[0].at))
    with unpacked_checkpoints(store, project, events, scratch / PACK):
        share_checkpoints(store, info, events, export_redactor(workspace.root))
        _insert(store, info, events, scratch)


def _insert(store: Store, info: SessionInfo, events: Sequence[Event], scratch: Path) -> None:
    with store.transaction(alone=f"import {info.id}"):
        _refuse_if_present(store, info.id)
        store.save(replace(info, updated=time.time()))
        store.insert_events(info.id, events)
        for digest in {digest for event in events for digest in blobs_named(event)}:
            store.put_blob(info.id, (scratch / "blobs" / digest).read_bytes())
        if (scratch / "output").exists():
            output = store.output_folder(info.id)
            output.parent.mkdir(mode=0o700, exist_ok=True)
            shutil.rmtree(output, ignore_errors=True)  # left by an import that was killed
            (scratch / "output").rename(output)
            if store.depot:
                store.depot.send_output(info.id)
