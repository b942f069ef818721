"""Installs the write tracker: the sandbox's first process, which starts the runner and logs commands' writes.

It exists in Perl and, for images without Perl, in Python. Both read all their settings from `config`.

seccomp pauses each call that changes a file until the tracker has logged it. That shows who wrote what; the
security boundary is the mounts. As process 1, the tracker cannot be killed or stopped from inside.
"""

import os
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from agent_tui_sandboxes.backends.seccomp import (
    ARCHITECTURES,
    NOTIFY,
    Rule,
    assemble,
    fail_with,
    syscall_number,
)

from ..write_log import WriteLog

FOLDER = Path("/sandbox/tracker")
LOG = Path("/sandbox/writes")
# These hold thousands of files that are seldom covered, so a write in one is logged for the whole folder.
BULK_FOLDERS = ("node_modules", ".venv", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_WRITING = 0x1 | 0x2 | 0x40 | 0x200  # O_WRONLY, O_RDWR, O_CREAT, O_TRUNC
_ENOSYS = 38
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}

# By kind, each call's paths as "FOLDER,PATH": the arguments that hold them, or "-" for none.
_CALLS = {
    "follow": {
        **dict.fromkeys(("open", "creat", "truncate", "truncate64", "chmod"), "-,0"),
        **dict.fromkeys(("utime", "utimes", "setxattr"), "-,0"),
        **dict.fromkeys(("openat", "fchmodat", "fchmodat2"), "0,1"),
        **dict.fromkeys(("futimesat", "utimensat", "utimensat_time64"), "0,1"),
        **dict.fromkeys(("fchmod", "fsetxattr"), "0,-"),
    },
    "name": {
        **dict.fromkeys(("mkdir", "rmdir", "unlink", "mknod", "lsetxattr"), "-,0"),
        **dict.fromkeys(("mkdirat", "unlinkat", "mknodat"), "0,1"),
        "link": "-,1",
        "linkat": "2,3",
        "symlink": "-,1",
        "symlinkat": "1,2",
    },
    "rename": {"rename": "-,0 -,1", "renameat": "0,1 2,3", "renameat2": "0,1 2,3"},
    "openat2": {"openat2": "0,1"},  # its flags lie in memory, where a filter cannot look
}

_START = """
shell=$(command -v bash) && runner="$shell --norc -s" || runner="/bin/sh -s"
if perl -e 'pack "Q"' 2>/dev/null; then exec perl "$1/tracker.pl" "$1/config" $runner; fi
python=$(command -v "$2")
if "$python" -BISc 'import ctypes, sys; sys.exit(sys.version_info < (3, 7))' 2>/dev/null; then
    exec "$python" -BIS "$1/tracker.py" "$1/config" $runner
fi
$runner; :
"""


def command(python: str | None) -> list[str]:
    """The command that starts the runner, under a write tracker if one can run."""
    return ["/bin/sh", "-c", _START, "sh", str(FOLDER), python or "python3"]


def install(folder: Path, roots: Sequence[Path], log: WriteLog) -> None:
    """Writes the tracker and its config to the folder that is mounted at FOLDER."""
    for name in ("tracker.pl", "tracker.py"):
        (folder / name).write_bytes(files(__name__).joinpath(name).read_bytes())
    (folder / "config").write_text("".join(f"{line}\n" for line in _config(roots)))
    log.share_checkpoint_time(folder / "checkpoint")


def _config(roots: Sequence[Path]) -> Iterator[str]:
    yield from (f"log {LOG}", f"folder {FOLDER}", f"filter {_filter().hex()}")
    yield from (f"root {os.fsencode(root).hex()}" for root in roots)
    yield from (f"bulk {name}" for name in BULK_FOLDERS)
    for machine, architecture in ARCHITECTURES.items():
        own_calls = (
            str(syscall_number(name, machine)) for name in ("seccomp", "prctl", "statx", "clock_gettime")
        )
        yield f"machine {machine} {' '.join(own_calls)}"
        for kind, calls in _CALLS.items():
            for name, paths in calls.items():
                if (call := syscall_number(name, machine)) is not None:
                    yield f"call {architecture}:{call} {kind} {paths}"


def _filter() -> bytes:
    names = (name for calls in _CALLS.values() for name in calls)
    rules = [Rule(name, NOTIFY, _FLAGS_ARGUMENT.get(name), _WRITING) for name in names]
    # What goes through io_uring passes no filter. Programs fall back on plain calls, as under Docker 25.
    return assemble([*rules, Rule("io_uring_setup", fail_with(_ENOSYS))], unknown=NOTIFY)
