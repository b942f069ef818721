"""`agent-tui stop`, and the register of live runs that it works from."""

import argparse
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agent_tui.config import paths
from agent_tui.errors import UsageError
from agent_tui_sessions.locks import is_locked, locked

GRACE_SECONDS = 10
_HOST = ".host"

Processes = dict[Path, int]  # each one's lock file, and its process id


def _folder() -> Path:
    return paths.data_folder() / "runs"


@contextmanager
def registered(is_host: bool = False) -> Iterator[None]:
    """Registers this process for `agent-tui stop`, by holding a lock on a file named after its id."""
    entry = _folder() / f"{os.getpid()}{_HOST if is_host else ''}"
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
    parser.epilog = (
        f"A run that has not ended after {GRACE_SECONDS} s is killed. Each one can be resumed. "
        "Model processes that are being kept warm end too."
    )


def run_stop(arguments: argparse.Namespace) -> int:
    from agent_tui.models import warm
    from agent_tui.util.units import counted

    runs, hosts = _live(""), _live(_HOST)
    # At its first signal a host lets steps finish, perhaps for so long that it would have to be killed.
    _signal(hosts, signal.SIGINT)
    stuck = _end(runs | hosts)
    models = warm.running()  # only now, since a run would replace its own
    stuck |= _end(models)
    if stuck:
        print(f"Could not stop: process {', '.join(map(str, stuck.values()))}.")
        return 1
    stopped = [counted(len(runs), "run")] if runs else []
    stopped += [f"{counted(len(hosts), 'host')} of the queue"] if hosts else []
    stopped += [warm.in_words(len(models))] if models else []
    print(f"Stopped {' and '.join(stopped)}." if stopped else "Nothing is running.")
    if hosts:
        print("Unfinished runs stay queued for the next host. `agent-tui queue cancel` ends them.")
    return 0


def _live(suffix: str) -> Processes:
    entries = [it for it in _folder().glob("[0-9]*") if it.stem.isdecimal() and it.suffix == suffix]
    return {entry: int(entry.stem) for entry in entries if is_locked(entry)}


def _end(processes: Processes) -> Processes:
    """Terminates the processes, kills those that stay, and returns any that are still there."""
    _signal(processes, signal.SIGTERM)
    _signal(processes, signal.SIGCONT)  # a suspended one cannot act on the first
    _signal(_survivors(processes), signal.SIGKILL)
    return _survivors(processes)


def _signal(processes: Processes, number: int) -> None:
    for pid in processes.values():
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _survivors(processes: Processes) -> Processes:
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(is_locked, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return {lock: pid for lock, pid in processes.items() if is_locked(lock)}
