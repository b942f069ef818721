"""Where model processes that outlast their runs are found, and who may talk to them.

Each has a socket and a lock in a private folder, named after its identity. The lock holds its process id.
"""

import hashlib
import os
import socket
import stat
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent_tui.config import paths
from agent_tui_sessions.locks import is_locked

from .identity import namespaces

IDLE_SECONDS = 600
MAX_PROCESSES = 4  # a script that varies its environment must not fill the memory with them
_MAX_FOLDER_BYTES = 75  # a socket's whole path has to fit in 104
_MACOS_PEER_CREDENTIALS = (0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED and the size of an xucred


def why_off(environment: Mapping[str, str]) -> str | None:
    no = ("0", "false", "no", "off")
    if environment.get("AGENT_TUI_KEEP_WARM", "").strip().lower() in no:
        return "AGENT_TUI_KEEP_WARM turns it off"
    if environment.get("CI", "").strip().lower() not in ("", *no):
        return "CI is set"
    return None


def folder() -> Path:
    usual = paths.data_folder() / "warm"
    if len(bytes(usual)) <= _MAX_FOLDER_BYTES:
        return usual
    return Path(f"/tmp/agent-tui-{os.getuid()}-{hashlib.sha256(bytes(usual)).hexdigest()[:12]}")


def private_folder() -> Path | None:
    """The folder, made if need be. None if that fails, or if anyone else could use it."""
    with suppress(OSError):
        folder().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder().mkdir(mode=0o700, exist_ok=True)
    return folder() if _is_private(folder()) else None


def _is_private(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def lock_of(address: Path) -> Path:
    return address.with_suffix(".lock")


def running() -> dict[Path, int]:
    """The lock and the process id of each."""
    found = {}
    for lock in sorted(folder().glob("*.lock")) if _is_private(folder()) else ():
        with suppress(OSError, ValueError):  # it is just starting or ending
            if is_locked(lock):
                pid, place = lock.read_text().split(" ", 1)
                if place == _place():
                    found[lock] = int(pid)
    return found


def in_words(count: int) -> str:
    return f"{count} warm model process{'' if count == 1 else 'es'}"


def signature() -> bytes:
    """What a process writes in its lock."""
    return f"{os.getpid()} {_place()}".encode()


def _place() -> str:
    """Containers and machines can share a home folder, and a process id means something else in each."""
    return " ".join([os.uname().nodename, *(name for name in namespaces("self") if name.startswith("pid"))])


def is_trusted(channel: socket.socket) -> bool:
    """Whether the other end is this user's, and outside any sandbox that we are not in ourselves."""
    try:
        if sys.platform == "linux":
            credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
            pid, user, _ = struct.unpack("iII", credentials)
            return bool(user == os.getuid()) and namespaces(pid) == namespaces("self")
        _, user = struct.unpack_from("II", channel.getsockopt(*_MACOS_PEER_CREDENTIALS))
        return bool(user == os.getuid())
    except (OSError, struct.error):
        return False
