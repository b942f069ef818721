"""Records when a session crashed, to tell its last step's writes from the user's later ones. Blocking."""

import json
import math
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .objects import write_whole
from .trees import Entry, Trees

CRASHES_FOLDER = "crashes"  # a record for each crashed session, named like its live file
LIVE_FOLDER = "live"  # a locked file for each open session, listing the checkpoints that it has taken
FAILED = "-failed"  # suffix of an empty live file, whose timestamp is the time of a failure
_ENDED = "ended"


@dataclass(frozen=True)
class Crash:
    """What is known about one crash. Times are Unix times."""

    noticed: float = math.inf
    happened: float = math.inf  # unknown after a power cut
    # By path: each changed file's id and time when the crash was noticed. Later steps may rewrite the files.
    written: dict[str, tuple[str, float]] = field(default_factory=dict)

    def time_of(self, root: Path, path: str, entry: Entry) -> float:
        """The latest time at which the file can have been given the content in `entry`."""
        object_id, at = self.written.get(path, (None, 0.0))
        return at if object_id == entry.id else _changed_at(root / path)


def start_exit_watcher(live: Path) -> "subprocess.Popen[bytes]":
    """Starts a process that notes in the file `live` when this process ends, even by `kill -9`."""
    with live.open("ab") as file:
        return subprocess.Popen(
            ["/bin/sh", "-c", f'read _; echo {_ENDED} || mv "$0" "$0{FAILED}"', live.absolute()],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )


def record_crash(live: Path, trees: Trees, root: Path, now: str) -> None:
    """Records a crash from the `live` file that its session left. `now` is the first checkpoint since."""
    lines = live.read_text(errors="replace").split()
    happened = live.stat().st_mtime if _ENDED in lines else math.inf
    written = {}
    # The last one may be the step's result, which did not reach the log.
    for checkpoint in list(filter(trees.objects.is_intact, lines[-3:]))[-2:]:
        for path, _, new in trees.differences(checkpoint, now):
            if new:
                written[path] = (new.id, _changed_at(root / path))
    record = json.dumps(asdict(Crash(time.time(), happened, written)))
    write_whole(trees.objects.folder / CRASHES_FOLDER / live.name, record.encode())
    live.unlink(missing_ok=True)


def crash_after(folder: Path, session_id: str, began: float) -> Crash:
    """The session's first crash after `began`, or an empty `Crash` if none is known."""
    crashes = []
    for file in folder.glob(f"{CRASHES_FOLDER}/{session_id}-*"):
        with suppress(OSError, ValueError, TypeError):
            crashes.append(Crash(**json.loads(file.read_bytes())))
    for file in folder.glob(f"{LIVE_FOLDER}/{session_id}-*{FAILED}"):
        crashes.append(Crash(_changed_at(file), _changed_at(file)))
    later = (crash for crash in crashes if crash.noticed > began)
    return min(later, key=lambda crash: crash.noticed, default=Crash())


def _changed_at(path: Path) -> float:
    """The later of mtime and ctime. A rename, a chmod or a copy that keeps times changes only ctime."""
    try:
        found = os.lstat(path)
    except OSError:
        return 0.0
    return max(found.st_mtime, found.st_ctime)
