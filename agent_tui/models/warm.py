"""Warm model processes, which outlive a run so that the next need not wait for litellm to load.

Runs share a process only if it would behave the same for both, which `identity` decides. Each process has a
socket and a lock file in a private folder, named after that identity. The lock file holds its process id.
"""

import hashlib
import os
import re
import resource
import socket
import stat
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

import agent_tui
import agent_tui_sessions
from agent_tui.config import paths
from agent_tui_sandboxes.network.certificates import SYSTEM_BUNDLES
from agent_tui_sessions.locks import is_locked

# These differ between terminals and folders. A shared process is started without them, so it cannot depend
# on one. Every other variable counts, whether or not litellm is known to read it.
_HARMLESS = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS[0-4]|COLUMNS|LINES|TERM|COLORTERM|COLORFGBG|NO_COLOR|FORCE_COLOR|LS_?COLORS"
    r"|WINDOWID|STY|WINDOW|TMUX|TMUX_PANE|SSH_(TTY|CLIENT|CONNECTION)|WSL_INTEROP|VTE_VERSION"
    r"|XDG_SESSION_ID|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|DESKTOP_STARTUP_ID"
    r"|(TERM|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|WT|ZELLIJ|VSCODE|STARSHIP|ATUIN)_\w+"
    r"|AGENT_TUI_(?!HOME$)\w+"
)
_NAMES_A_FILE = re.compile(r"CERT|_CA_|SSL_VERIFY|CREDENTIALS|CONFIG_FILE|TOKEN_FILE|NETRC")
_CREDENTIAL_FILES = (
    ".aws/credentials",
    ".aws/config",
    ".config/gcloud/application_default_credentials.json",
    ".netrc",
)
IDLE_SECONDS = 600
MAX_PROCESSES = 4  # a script that varies its environment must not fill the memory with them
_MAX_FOLDER_BYTES = 75  # a socket's whole path has to fit in 104
_MACOS_PEER_CREDENTIALS = (0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED and the size of an xucred


def why_off(environment: Mapping[str, str]) -> str | None:
    """Why no process is kept warm, or None if one is."""
    no = ("0", "false", "no", "off")
    if environment.get("AGENT_TUI_KEEP_WARM", "").strip().lower() in no:
        return "AGENT_TUI_KEEP_WARM turns it off"
    if environment.get("CI", "").strip().lower() not in ("", *no):
        return "CI is set"
    return None


def identity(environment: Mapping[str, str], *more: object) -> str:
    """A hash of all that could change how a model process behaves: code, variables and credentials."""
    variables = essential(environment)
    files = [value for name, value in sorted(variables.items()) if _NAMES_A_FILE.search(name)]
    files += [os.path.join(variables.get("HOME", "/"), name) for name in _CREDENTIAL_FILES]
    facts = (
        (agent_tui.__version__, sys.version, sys.executable),
        [(path, version_of(path)) for path in (*_installed_files(), *files, *SYSTEM_BUNDLES)],
        sorted(variables.items()),
        # Elsewhere, the same address may be another server, and the same path another file.
        (os.uname().nodename, os.getgid(), sorted(os.getgroups()), namespaces("self")),
        resource.getrlimit(resource.RLIMIT_NOFILE),  # a service raises it, to hold many requests open
        more,
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:20]


def essential(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment without the variables that only describe the terminal or the current folder."""
    return {name: value for name, value in environment.items() if not _HARMLESS.fullmatch(name)}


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


def lock_of(address: Path) -> Path:
    return address.with_suffix(".lock")


def running() -> dict[Path, int]:
    """The lock file and the process id of each warm process."""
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
    """The content of this process's lock file: its id, host and PID namespace."""
    return f"{os.getpid()} {_place()}".encode()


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


def namespaces(process: int | str) -> list[str]:
    """A process's Linux namespaces. Empty where they cannot be read, as on macOS."""
    try:
        return [os.readlink(f"/proc/{process}/ns/{kind}") for kind in ("mnt", "net", "pid", "user")]
    except OSError:
        return []


def version_of(path: str | os.PathLike[str]) -> tuple[int, int, int] | None:
    """A value that changes when the file does. None if the file is missing."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _installed_files() -> Iterator[str]:
    """The paths that change when the model process's code does: ours, litellm's, and site-packages."""
    models = os.path.dirname(__file__)
    for folder in (*agent_tui.__path__, *agent_tui_sessions.__path__, models, os.path.join(models, "worker")):
        yield from (os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".py"))
    spec = PathFinder.find_spec("litellm")
    if spec and spec.origin:
        yield spec.origin
        yield os.path.dirname(os.path.dirname(spec.origin))


def _is_private(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def _place() -> str:
    """The host and PID namespace. Containers can share a home folder, but not their process ids."""
    return " ".join([os.uname().nodename, *(name for name in namespaces("self") if name.startswith("pid"))])
