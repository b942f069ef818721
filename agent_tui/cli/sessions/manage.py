"""The `sessions` actions that change the store, or move sessions into and out of it."""

import asyncio
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui.history.checkpoint_storage import delete_sessions
from agent_tui.history.export.apply_changes import apply_changes
from agent_tui.history.export.bundle import import_session
from agent_tui.history.export.session_export import export_session, write_backup
from agent_tui.util.text import one_line, visible
from agent_tui.util.units import counted
from agent_tui.wiring.stored_sessions import open_journal
from agent_tui.wiring.stores import chosen_name, is_postgres
from agent_tui_sessions.backup import restore, unsupported_store_error
from agent_tui_sessions.store import SessionInfo, Store

from ..inputs import current_project, current_workspace
from ..output import print_json
from .search import chosen_project, print_table

DAY = 24 * 60 * 60


def run_rename(store: Store, arguments: Namespace) -> None:
    info = store.find(arguments.id)
    title = one_line(" ".join(arguments.title))
    if not title:
        raise UsageError("The title is empty. Give one: `agent-tui sessions rename ID TITLE`.")
    store.rename(info.id, title)
    print(f"Renamed {info.id}: {title}")


def run_delete(store: Store, arguments: Namespace) -> None:
    sessions = list(dict.fromkeys(store.find(prefix) for prefix in arguments.ids))
    _delete(store, sessions)
    for info in sessions:
        print(f"Deleted {info.id}: {one_line(info.title)}")


def run_prune(store: Store, arguments: Namespace) -> None:
    if arguments.older_than is None and arguments.keep is None:
        raise UsageError("Say which sessions to prune: --older-than DAYS, --keep N, or both.")
    cutoff = time.time() - (arguments.older_than or 0) * DAY
    beyond_kept = store.sessions(chosen_project(store, arguments))[arguments.keep :]
    held = store.in_use([info.id for info in beyond_kept])
    old = [info for info in beyond_kept if info.updated < cutoff and info.id not in held]
    if arguments.yes and old:
        _delete(store, old)
    if arguments.json:
        print_json({"deleted": arguments.yes, "sessions": [asdict(info) for info in old]})
    elif old:
        print_table(old, with_folder=arguments.all)
        count = counted(len(old), "session")
        print(f"Deleted {count}." if arguments.yes else f"Nothing was deleted. Add --yes to delete {count}.")
    else:
        print("There is nothing to prune.")


def _delete(store: Store, sessions: Sequence[SessionInfo]) -> None:
    from agent_tui.ui.prompt.history import History  # loads Textual

    prompts: dict[str, set[str]] = defaultdict(set)
    for info in sessions:
        prompts[info.project].update(store.prompts(info.id))
    is_clean = delete_sessions(store, sessions)
    for project, texts in prompts.items():
        History(paths.project_folder(project)).forget(texts)
    if not is_clean:
        _tell(["Another program is reading the store. Deleted text stays in its files until that one quits."])


def run_export(store: Store, arguments: Namespace) -> None:
    info = store.find(arguments.id)
    _tell(export_session(store, info, _target(arguments), overwrite=True))
    print(visible(f"Exported {info.id} to {arguments.file}"))


def run_import(store: Store, arguments: Namespace) -> None:
    info, notes = import_session(store, current_workspace(), arguments.file)
    _tell(notes)
    if arguments.json:
        print_json(asdict(info) | {"notes": notes})
    else:
        print(f"Imported {info.id}: {one_line(info.title)}")
        print(f"Your files are as they were. `agent-tui sessions apply {info.id}` makes its changes here.")
        print(f"`agent-tui -r {info.id}` goes on with it.")


def run_apply(store: Store, arguments: Namespace) -> int:
    workspace = current_workspace()
    project = current_project(store)
    with closing(open_journal(store, store.find(arguments.id), project, workspace)) as journal:
        changed, conflicts = asyncio.run(apply_changes(journal, workspace, arguments.dry_run))
    print(f"{counted(len(changed.changes), 'file')} {'would change' if arguments.dry_run else 'changed'}.")
    for change in changed.changes:
        print(f"  {change.kind:<9}{one_line(change.path)}")
    if arguments.dry_run:
        print(visible(changed.diff), end="")
    _tell(f"Conflict, left as it is: {path}: {why}." for path, why in sorted(conflicts.items()))
    return 1 if conflicts else 0


def run_backup(store: Store, arguments: Namespace) -> None:
    count, left_out = write_backup(store, _target(arguments))
    print(visible(f"Saved {counted(count, 'session')} in {arguments.file}"))
    if left_out:
        _tell([f"Left out for holding a secret: {counted(left_out, 'version')} of checkpointed files."])
    _tell(["Keep it private: it holds your conversations and files, ignored ones too."])


def run_restore(arguments: Namespace) -> None:
    if is_postgres(chosen_name()):
        raise unsupported_store_error("in PostgreSQL")
    count, kept = restore(paths.data_folder(), arguments.file)
    print(f"Restored {counted(count, 'session')}.")
    if kept:
        print(visible(f"The store that was replaced is in {kept}"))


def _target(arguments: Namespace) -> Path:
    path: Path = arguments.file
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a plain file. Give the name of a file to write.")
    if path.exists() and not arguments.force:
        raise UsageError(f"{path} exists. Give another name, or add --force to replace it.")
    return path


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(one_line(note, 2000), file=sys.stderr)
