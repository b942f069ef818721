"""What commands take from their surroundings: the workspace, a session by id, and standard input."""

import argparse
import os
import select
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from agent_tui.errors import UsageError
from agent_tui.util.text import decode_for_model
from agent_tui_sandboxes.workspace import Workspace

if TYPE_CHECKING:
    from agent_tui_sessions.store import SessionInfo, Store

MAX_BYTES = 2_000_000
SILENCE_SECONDS = 2


def current_workspace() -> Workspace:
    try:
        return Workspace.around(Path.cwd())
    except OSError as error:
        raise UsageError("The current folder is gone or cannot be read. Change to another one.") from error


def current_project(store: "Store") -> str:
    workspace = current_workspace()
    return store.project_at(workspace.root, workspace.identity)


def sessions_here(store: "Store") -> list["SessionInfo"]:
    from agent_tui.wiring.stores import sessions_with_worktrees

    return sessions_with_worktrees(store, current_project(store))


def add_session_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="the session (default: this repository's newest)")


def choose_session(store: "Store", prefix: str | None) -> "SessionInfo":
    project = current_project(store)  # first, as it notices a repository that was moved
    if prefix is not None:
        return store.find(prefix)
    for info in store.sessions(project, limit=1):
        return info
    raise UsageError(
        f"There is no session here, in {current_workspace().root}. "
        "Give an ID: `agent-tui sessions list --all` shows the others."
    )


def batch_prompt(given: str | None, resuming: bool) -> str | None:
    """The prompt from the arguments and standard input. None means going on with a resumed session."""
    if given is None and resuming:
        return None
    if given is None or given == "-":
        text = "" if given is None and not _is_piped() else _read()
        if not text.strip():
            raise UsageError('There is no prompt. Give one, as in: agent-tui --batch "fix the failing test"')
        return text.strip()
    if not _is_piped():
        return given
    # CI runners often leave a pipe open that nothing ever writes to.
    if not select.select([sys.stdin], [], [], SILENCE_SECONDS)[0]:
        print(f"Standard input stayed silent for {SILENCE_SECONDS} s; going on without it.", file=sys.stderr)
        return given
    piped = _read().rstrip()
    return f"{given}\n\n{piped}" if piped else given


def _is_piped() -> bool:
    return sys.stdin is not None and not sys.stdin.isatty()


def _read() -> str:
    data = b""
    while sys.stdin and (chunk := os.read(sys.stdin.fileno(), 1 << 16)):
        data += chunk
        if len(data) > MAX_BYTES:
            raise UsageError(
                f"The input is over {MAX_BYTES // 1_000_000} MB. Put it in a file and name that."
            )
    return decode_for_model(data)
