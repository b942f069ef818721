"""`agent-tui stop`, and the register of live runs that it works from."""

import argparse
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agent_tui import paths
from agent_tui.errors import UsageError
from agent_tui_sessions.locks import is_locked, locked

GRACE_SECONDS = 10


def _folder() -> Path:
    return paths.data_folder() / "runs"


@contextmanager
def registered() -> Iterator[None]:
    """A run holds a lock under its process id. The lock, not the id, shows that it is still alive."""
    entry = _folder() / str(os.getpid())
    with ExitStack() as stack:
        try:
            paths.data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locked(entry))
        except OSError as error:
            raise UsageError(
                f"{paths.data_folder()} cannot be written: {error.strerror}. "
                "Free some space there, or set AGENT_TUI_HOME to another folder."
            ) from error
        stack.callback(entry.unlink, missing_ok=True)
        yield


def configure_stop(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"A run that has not ended after {GRACE_SECONDS} s is killed. Each one can be resumed."


def run_stop(arguments: argparse.Namespace) -> int:
    from agent_tui.formats import counted

    runs = [entry for entry in _folder().glob("[0-9]*") if entry.name.isdecimal() and is_locked(entry)]
    _signal(runs, signal.SIGTERM)
    _signal(runs, signal.SIGCONT)  # a suspended run cannot act on the first
    _signal(_survivors(runs, GRACE_SECONDS), signal.SIGKILL)
    if stuck := _survivors(runs, GRACE_SECONDS):
        print(f"Could not stop: process {', '.join(entry.name for entry in stuck)}.")
        return 1
    print(f"Stopped {counted(len(runs), 'run')}." if runs else "Nothing is running.")
    return 0


def _signal(runs: list[Path], number: int) -> None:
    for entry in runs:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(int(entry.name), number)


def _survivors(runs: list[Path], seconds: float) -> list[Path]:
    deadline = time.monotonic() + seconds
    while (alive := [entry for entry in runs if is_locked(entry)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive
